"""The top k of scores that are on a GPU, so that only lists come back. Tests hold it equal to the CPU's."""

import numpy as np
import torch
from torch import Tensor

from neuralcf.ranking.scores import not_finite
from neuralcf.ranking.top_k import Cells

_LAST_COLUMN = 2**31 - 1


def device_top_k(
    scores: Tensor, k: int, seen: Cells | None, only_seen: bool, tie_losers: Cells | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best columns, padded with -1, and their scores.

    The `seen` cells are left out, or with `only_seen` are all that is ranked. Ties go as in `top_k`: the
    score, the tie flag and the column are packed into one integer key.
    """

    def mask_of(cells: Cells) -> Tensor:
        mask = torch.zeros_like(scores, dtype=torch.bool)
        mask[tuple(torch.as_tensor(part, device=scores.device).long() for part in cells)] = True
        return mask

    if seen is not None:
        scores = scores.masked_fill(mask_of(seen) != only_seen, -torch.inf)
    if scores.isnan().any():
        raise not_finite()
    bits = scores.contiguous().view(torch.int32)
    keys = torch.where(bits < 0, -(bits & _LAST_COLUMN), bits).long() << 32
    keys += _LAST_COLUMN - torch.arange(scores.shape[1], device=scores.device)
    if tie_losers is not None:
        keys += (~mask_of(tie_losers)).long() << 31
    best = keys.topk(k, dim=1).indices
    best_scores = scores.gather(1, best)
    return best.masked_fill(best_scores == -torch.inf, -1).int().cpu().numpy(), best_scores.cpu().numpy()
