"""What a notebook shows for a model, an evaluation and a comparison."""

from dataclasses import replace

import pytest

import neuralcf


@pytest.fixture(scope="module")
def parts():
    return neuralcf.split(neuralcf.read("demo"), by="random")


def test_a_model_shows_its_state_its_scores_and_its_settings(parts):
    model = neuralcf.EASE(l2=50)
    assert "EASE, not yet trained." in model._repr_html_()
    shown = model.fit(parts[0])._repr_html_()
    assert "600 users" in shown and "<td>l2</td><td>50</td>" in shown
    assert f"<td>{model.info()['validation']['metrics']['ndcg@10']:.4f}</td>" in shown


def test_an_evaluation_shows_each_metric_beside_the_baselines(parts):
    model = neuralcf.EASE(l2=50).fit(parts[0], validation=False)
    result = neuralcf.evaluate(model, parts[1], against=neuralcf.Popular().fit(parts[0]))
    figures = result.metrics, result.standard_errors, result.baselines["popular"]
    shown = replace(result, model="<b>")._repr_html_()
    assert "<td>ndcg@10</td>" + "".join(f"<td>{one['ndcg@10']:.4f}</td>" for one in figures) in shown
    assert "Full ranking" in shown and "<th>&lt;b&gt;</th>" in shown and "against: popular" in shown


def test_a_comparison_shows_its_verdict_its_runs_and_its_failures(parts):
    result = neuralcf.compare(parts[0], "ease", test=parts[1], settings={"l2": 50})
    shown = replace(result, failed={"<i>": "No memory."})._repr_html_()
    assert f"<td>ease</td><td>{result.table.loc['ease', 'ndcg@10']:.4f}</td>" in shown
    assert result.verdict[:20] in shown and "&lt;i&gt; failed. No memory." in shown
