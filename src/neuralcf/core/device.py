"""Choose and check the device that a run uses. Importing this module does not import PyTorch."""

import re
from functools import cache
from typing import TYPE_CHECKING

from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.spelling import option

if TYPE_CHECKING:
    import numpy as np
    import torch


def has_torch() -> bool:
    """Import PyTorch, and return whether it is installed."""
    try:
        import torch  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return False
    return True


def require_torch(job: str) -> None:
    """Import PyTorch, or refuse a job, such as "Training neumf", where it is not installed."""
    if not has_torch():
        raise NeuralCFError(f"{job} needs PyTorch, which is not installed here. Run: pip install torch")


def chosen_gpu(name: str) -> "torch.device | None":
    """Return the GPU that a device's name means, or None for the CPU. Only a GPU needs PyTorch."""
    name = str(name).strip().lower()
    if name == "cpu" or (name == "auto" and not has_torch()):
        return None
    device = choose_device(name)
    return device if is_gpu(device) else None


def check_device(name: str) -> None:
    """Refuse a device that does not exist. PyTorch is imported only for a name other than auto or cpu."""
    if str(name).strip().lower() not in ("auto", "cpu"):
        choose_device(name)


def is_gpu(device: "torch.device") -> bool:
    """Return whether sampling and ranking stay on the device.

    Tests patch this to be true of the CPU, to run those paths on any machine.
    """
    return device.type != "cpu"


def upload(values: "np.ndarray | torch.Tensor", device: "torch.device") -> "torch.Tensor":
    """Return values as a tensor on a device. Unlike a plain copy, it does not wait for queued GPU work."""
    import torch

    return torch.as_tensor(values).to(device, non_blocking=True)


@cache
def _gpu_works() -> bool:
    """Run one small product on the GPU. A build of PyTorch can see a card for which it has no kernels."""
    import torch

    try:
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).cpu()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        log.info(f"Using the CPU, as PyTorch cannot use this GPU: {cause}")
        return False
    return True


def training_device(name: str, size: int) -> "torch.device":
    """Return the device for training that needs `size` bytes. `auto` skips a GPU that lacks the memory."""
    import torch

    device = choose_device(name)
    if device.type == "cuda" and str(name).strip().lower() == "auto":
        free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
        if size > free:
            log.info(
                f"Using the CPU, as training needs {size / 1000000000.0:,.1f} GB and the GPU has "
                f"{free / 1000000000.0:,.1f} GB free."
            )
            return torch.device("cpu")
    return device


def choose_device(name: str) -> "torch.device":
    """Return the device of this name. `auto` is the GPU if it works, and an absent GPU is an error."""
    require_torch(f"The device {name!r}")
    import torch

    name = str(name).strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and _gpu_works() else "cpu"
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
