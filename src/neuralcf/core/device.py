"""Which device a run uses."""

import re
from typing import TYPE_CHECKING

from neuralcf.core.errors import NeuralCFError, unknown_name

if TYPE_CHECKING:
    import torch


def check_device(name: str) -> None:
    """Refuse a device that is not there. PyTorch is loaded only if it has to be asked."""
    if str(name).strip().lower() not in ("auto", "cpu"):
        choose_device(name)


def is_gpu(device: "torch.device") -> bool:
    """Whether sampling and ranking stay there. Tests say so of the CPU, to run those paths anywhere."""
    return device.type != "cpu"


def choose_device(name: str) -> "torch.device":
    """`auto` is the GPU where there is one. Asking for one that is absent is an error."""
    import torch

    name = str(name).strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"(?:cuda|gpu)(?::(\d+))?", name)):
        raise unknown_name("device", name, ["auto", "cpu", "cuda", "cuda:1"])
    if (number := int(match[1] or 0)) >= (present := torch.cuda.device_count()):
        found = f"only {present} here" if present else "no CUDA GPU here"
        raise NeuralCFError(f"Cannot use the device {name!r}: PyTorch finds {found}. Use --device cpu.")
    return torch.device("cuda", number)
