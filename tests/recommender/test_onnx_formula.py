"""Each member's formula, run in ONNX Runtime by itself."""

import numpy as np
import onnxruntime
import pytest
from fitted import Case, each, fitted
from onnx import helper, numpy_helper
from scipy import sparse

from neuralcf.data.query import Query
from neuralcf.ranking.formula import history_product, user_row
from neuralcf.recommender.export.onnx_formula import formula_graph
from neuralcf.recommender.export.onnx_graph import OPSET


def computed(formula, users, width):
    graph, tables = formula_graph(formula, users, "items")
    constants = tables | {"items": np.arange(width)}
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return np.array([session.run(None, {graph.input[0].name: np.array(row)})[0] for row in range(len(users))])


@each(
    [
        Case("ease", "rich"),
        Case("ials", "rich"),
        Case("graph-filter", "rich"),
        Case("graph-filter", "plain", "form=gf-cf"),
        Case("graph-filter", "plain", "equations=paper order=3 ideal_weight=0"),
    ]
)
def test_a_members_formula_gives_its_scores(case):
    scorer, users = fitted(case).fitted.algorithm, np.array([30, 2, 11])
    np.testing.assert_allclose(computed(scorer.formula(), users, 24), scorer(Query(users)), atol=1e-5)


@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_sparse_products_with_empty_rows_and_columns(share):
    rng = np.random.default_rng(0)
    rows, table = (rng.normal(size=(size, 20)) * (rng.random((size, 20)) < share) for size in (9, 20))
    histories, matrix = sparse.csr_array(rows), sparse.csr_array(table)
    for formula in (history_product(histories, matrix), user_row(histories) @ matrix):
        np.testing.assert_allclose(computed(formula, np.arange(9), 20), rows @ table, atol=1e-5)


def test_a_table_that_is_used_twice_is_stored_once():
    histories, vectors = sparse.csr_array(np.eye(50)), np.random.default_rng(0).random((50, 40), np.float32)
    _, tables = formula_graph(history_product(histories, vectors) @ vectors.T, np.arange(50), "items")
    assert sum(table.nbytes for table in tables.values()) < 1.5 * vectors.nbytes
