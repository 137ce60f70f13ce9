"""A CUDA device simulated on the CPU, which enforces PyTorch's rules about devices.

PyTorch's own fake tensors have no values, so a fit under them ends at its first `unique`. These are real
tensors that report the device cuda:0, refuse to become arrays, and refuse to meet a tensor of the CPU.
Backward passes are not checked.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad"}
_REPORTED = {"device": CUDA, "is_cpu": False, "is_cuda": True}
_RealGenerator = torch.Generator


def _memory(tensor):
    return tensor if tensor.is_sparse else tensor.untyped_storage()


def on_gpu(tensor):
    return getattr(_memory(tensor), "on_gpu", False)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _placed(result):
    for tensor in _tensors(result):
        _memory(tensor).on_gpu = True
    return result


def _is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


class Generator(_RealGenerator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = CUDA if _is_cuda(device) else torch.device("cpu")

    @property
    def device(self):
        return self._device


class SimulatedGPU(TorchFunctionMode):
    calls = 0
    """How many operations have run on the device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and function.__self__.__name__ in _REPORTED and on_gpu(args[0]):
            return _REPORTED[function.__self__.__name__]
        if name in ("to", "cpu"):
            return self._moved(args[0], ("cpu",) if name == "cpu" else args[1:], kwargs)
        tensors = _tensors(args, kwargs)
        is_there = any(map(on_gpu, tensors))
        if kwargs.get("device") is not None:
            is_there = _is_cuda(kwargs["device"])
            if is_there:
                kwargs["device"] = "cpu"
            if name == "as_tensor" and is_there != (bool(tensors) and on_gpu(tensors[0])):
                copy = function(*args, **kwargs).clone()
                return _placed(copy) if is_there else copy
        elif is_there:
            self._check(name, args, tensors)
        if (generator := kwargs.get("generator")) is not None and _is_cuda(generator.device) != is_there:
            raise RuntimeError(f"{name} got a generator of another device.")
        result = function(*args, **kwargs)
        self.calls += is_there
        return _placed(result) if is_there and name != "copy_" else result

    def _moved(self, tensor, args, kwargs):
        if args and isinstance(args[0], torch.Tensor):
            is_there, dtype = on_gpu(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            is_there = on_gpu(tensor) if device is None else _is_cuda(device)
        moved = tensor.to(dtype or tensor.dtype, copy=is_there != on_gpu(tensor))
        return _placed(moved) if is_there else moved

    def _check(self, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):  # indices may be on the CPU
            tensors = _tensors(args[2:])
        if name not in _MAY_MIX and any(tensor.ndim and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} expected all tensors to be on the same device: cuda:0 and cpu.")


@contextmanager
def simulated_gpu():
    cuda = {
        "device_count": lambda: 1,
        "is_bf16_supported": lambda **_: False,
        "get_rng_state": lambda device: None,
        "set_rng_state": lambda state, device: None,
        "default_generators": (torch.default_generator,),
    }
    with patch.multiple(torch.cuda, **cuda), patch("torch.Generator", Generator), SimulatedGPU() as gpu:
        yield gpu
