"""Quicker eager passes on processors where PyTorch's default matrix library is slow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

_FEWEST_WEIGHTS = 2**17  # in a smaller layer, a call to oneDNN costs more than it saves


def linear_on_onednn() -> AbstractContextManager[object]:
    """Inside the block, linear layers multiply in oneDNN, still in fp32. It has no gradients.

    MKL leaves AVX-512 unused on AMD processors, where oneDNN is twice as fast.
    """
    return _Mode() if torch.backends.cpu.get_cpu_capability() == "AVX512" else nullcontext()


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is linear and not kwargs and torch.backends.mkldnn.is_available():
            x, weight, *bias = args
            if x.dtype == weight.dtype == torch.float32 and weight.numel() >= _FEWEST_WEIGHTS:
                return linear(x.contiguous().to_mkldnn(), weight, *bias).to_dense()
        return func(*args, **(kwargs or {}))
