"""The extra tables that a study prints on a terminal, in place of the report's plots."""

from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.tables import Table, activity_table
from neuralcf.experiments.papers.recipes import PAPERS


def study_tables(paper: str, study_name: str, comparison: Comparison) -> list[Table]:
    """Return the figures that answer a study's question and that the main table lacks."""
    plots = next(study.plots for study in PAPERS[paper].studies if study.name == study_name)
    tables = []
    if "activity" in plots:
        tables.append(activity_table(comparison))
    if "map" in plots:
        rows = [
            [row["label"], f"{row['embeddings']['closeness']:.3f}"]
            for row in comparison.models
            if row["embeddings"]
        ]
        tables.append((["model", "mean cosine of a user and their items"], rows))
    return tables
