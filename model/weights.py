"""Reading weight files without running their code, and fitting them into a Transformer."""

import pickle
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqport.errors import SeqportError, reading
from seqport.model.config import Config
from seqport.model.transformer import Transformer

Weights = dict[str, Tensor]
Names = dict[str, str | tuple[str, ...] | None]

WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_MOST_LISTED = 12
_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "model_state")


def read_weights(path: Path) -> Weights:
    """Read a state dict, alone or inside a training checkpoint, without its wrappers' prefixes."""
    with reading(path, "a readable checkpoint"):
        if path.suffix == ".safetensors":
            content: object = safetensors.torch.load_file(path)
        else:
            content = _unpickle_tensors(path)
    state = _find_state_dict(content, path)
    return {WRAPPERS.sub("", name): tensor for name, tensor in state.items()}


def rename(weights: Weights, table: Names) -> Weights:
    """Apply a table of name prefixes, theirs to ours. `*` is a layer number, and None drops.

    Several names share a tensor's rows evenly. Names that no row matches are kept, so that
    `assemble` reports them.
    """
    rows = [
        (re.compile(re.escape(theirs).replace(r"\*", r"(\d+)") + r"(?=\.|$)"), ours)
        for theirs, ours in table.items()
    ]
    renamed = {}
    for name, tensor in weights.items():
        match, ours = next(((m, ours) for row, ours in rows if (m := row.match(name))), (None, ""))
        if match is None:
            renamed[name] = tensor
        elif ours is not None:
            parts = (
                [(ours, tensor)]
                if isinstance(ours, str)
                else zip(ours, tensor.chunk(len(ours)), strict=True)
            )
            for prefix, part in parts:
                renamed[match.expand(prefix.replace("*", r"\g<1>")) + name[match.end() :]] = part
    return renamed


def tie(weights: Weights, *names: str) -> None:
    """Give each absent one of `names`, and each equal copy, the first tensor among them."""
    if present := [weights[name] for name in names if name in weights]:
        for name in names:
            tensor = weights.get(name, present[0])
            if tensor is present[0] or torch.equal(tensor, present[0]):
                weights[name] = present[0]


def count_layers(weights: Weights, prefix: str) -> int:
    layer = re.compile(rf"{re.escape(prefix)}\.(\d+)\.")
    return max(1, len({found[1] for name in weights if (found := layer.match(name))}))


def assemble(config: Config, weights: Weights, origin: object) -> Transformer:
    check_weights(config, weights, origin)
    return build_model(config, weights)


def check_weights(config: Config, weights: Weights, origin: object) -> None:
    shapes = {name: t.shape for name, t in _without_weights(config).state_dict().items()}
    misshapen = [
        f"{name} is {list(tensor.shape)}, not {list(shapes[name])}"
        for name, tensor in weights.items()
        if name in shapes and tensor.shape != shapes[name]
    ]
    refuse_weights(
        origin,
        unknown=sorted(weights.keys() - shapes.keys()),
        missing=sorted(shapes.keys() - weights.keys()),
        misshapen=misshapen,
        unusable=[n for n, t in weights.items() if n in shapes and not _holds_numbers(t)],
    )


def build_model(config: Config, weights: Weights) -> Transformer:
    """Build the model around checked weights. A tensor under two names becomes tied."""
    distinct = {id(tensor): tensor for tensor in weights.values()}
    parameters = {key: torch.nn.Parameter(t.float(), False) for key, t in distinct.items()}
    model = _without_weights(config)
    state = {name: parameters[id(tensor)] for name, tensor in weights.items()}
    buffers = {name: state[name].data for name, _ in model.named_buffers() if name in state}
    model.load_state_dict(state | buffers, assign=True)
    return model.requires_grad_(False).eval()


def refuse_weights(origin: object, **faults: Sequence[str]) -> None:
    listed = [f"{kind} weights: {_some(names)}" for kind, names in faults.items() if names]
    if listed:
        raise SeqportError(f"{origin}: {'; '.join(listed)}")


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f", and {rest:,} more" if rest > 0 else "")


def _holds_numbers(tensor: Tensor) -> bool:
    if not tensor.is_floating_point():
        return False
    values = tensor.float()
    # A finite sum has finite terms, and takes no memory. Only one that overflows proves nothing.
    return bool(values.sum().isfinite() or values.isfinite().all())


def _without_weights(config: Config) -> Transformer:
    with _UnallocatedParameters():
        return Transformer(config)


class _UnallocatedParameters(TorchFunctionMode):
    """Puts parameters on the meta device, uninitialized. Buffers are still computed."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty:
            return func(*args, **kwargs | {"device": "meta"})
        if getattr(func, "__module__", None) == torch.nn.init.__name__:
            return kwargs["tensor"] if "tensor" in kwargs else args[0]
        return func(*args, **kwargs)


def _unpickle_tensors(path: Path) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL ([\w.]+)", str(error))
        cause = f"holds a pickled {found[1]}" if found else "is damaged, or no checkpoint"
        raise SeqportError(
            f"{path}: {cause}; seqport reads tensors only: torch.save(model.state_dict(), path)"
        ) from error


def _find_state_dict(content: object, path: Path) -> Weights:
    def is_state_dict(value: object) -> bool:
        entries = value.items() if isinstance(value, dict) else ()
        return bool(entries) and all(type(k) is str and isinstance(v, Tensor) for k, v in entries)

    if isinstance(content, dict):
        if is_state_dict(content):
            return content
        found = [key for key, value in content.items() if is_state_dict(value)]
        chosen = [key for key in found if key in _USUAL_KEYS] or found
        if len(chosen) == 1:
            return dict(content[chosen[0]])
        if chosen:
            raise SeqportError(f"{path}: holds several state dicts ({chosen}); save one alone")
    raise SeqportError(f"{path}: holds no state dict")
