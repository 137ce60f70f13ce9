"""Scoring in tiles covers every pair once."""

import pytest
import torch

from neuralcf.nn.tiling import add_tile_scores


@pytest.mark.parametrize("shape", [(5, 7), (1, 30), (0, 4), (4, 0)], ids=str)
@pytest.mark.parametrize("max_pairs", [0, 1, 3, 15, 1000])
def test_each_pair_is_added_once_in_a_bounded_tile(shape, max_pairs):
    expected = torch.arange(shape[0] * shape[1], dtype=torch.float32).view(shape)

    def score_tile(rows, columns):
        assert 0 < expected[rows, columns].numel() <= max(max_pairs, 1)
        return expected[rows, columns]

    assert add_tile_scores(torch.ones(shape), max_pairs, score_tile).equal(1 + expected)
