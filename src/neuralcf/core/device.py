"""Choose and check the device that a run uses."""

import re
from typing import TYPE_CHECKING

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.spelling import option

if TYPE_CHECKING:
    import torch


def check_device(name: str) -> None:
    """Refuse a device that is not there. PyTorch is loaded only if it has to be asked."""
    if str(name).strip().lower() not in ("auto", "cpu"):
        choose_device(name)


def is_gpu(device: "torch.device") -> bool:
    """Return whether sampling and ranking stay on the device.

    Tests patch this to be true of the CPU, to run those paths on any machine.
    """
    return device.type != "cpu"


def choose_device(name: str) -> "torch.device":
    """Return the device of this name. `auto` is the GPU if there is one, and an absent GPU is an error."""
    import torch

    name = str(name).strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"(?:cuda|gpu)(?::(\d+))?", name)
    if not match:
        raise unknown_name("device", name, ["auto", "cpu", "cuda", "cuda:1"])
    index = int(match[1] or 0)
    gpus = torch.cuda.device_count()
    if index >= gpus:
        found = f"only {gpus} here" if gpus else "no CUDA GPU here"
        raise NeuralCFError(
            f"Cannot use the device {name!r}: PyTorch finds {found}. Use {option('device', 'cpu')}."
        )
    return torch.device("cuda", index)
