"""Recording a forward pass, one ATen operation at a time."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from seqport.model.discovery.graph import Node, Side
from seqport.model.oracle import Forward

_ATEN = torch.ops.aten
LOOKUPS = {"embedding", "index", "index_select"}

Geometry = tuple[torch.Size, tuple[int, ...], Any]  # size, stride and offset


@dataclass
class Recording:
    ids: dict[Side, Tensor]
    output: Node = field(init=False)
    lookups: dict[Side, list[Node]] = field(default_factory=lambda: {"source": [], "target": []})
    compared_ids: dict[Side, int] = field(default_factory=dict)  # as in `source != pad_id`
    places: dict[Node, tuple[object, ...]] = field(default_factory=dict)

    def counterpart(self, node: Node, original: "Recording") -> Node | None:
        """Find what stands here for a node of another recording of the same model."""
        place = original.places[node]
        return next((own for own, other in self.places.items() if other == place), None)


def record(module: nn.Module, forward: Forward, source: Tensor, target: Tensor) -> Recording:
    """Values are not kept, so a long input takes no more memory than it does unrecorded."""
    recorder = _Recorder(Recording({"source": source, "target": target}))
    mask = torch.ones_like(source, dtype=torch.bool)
    with torch.no_grad(), _unfused(), recorder.following(module), recorder:
        output = forward(source, target, mask)
    recorder.recording.output = recorder.node_of(output)
    return recorder.recording


@contextlib.contextmanager
def _unfused() -> Iterator[None]:
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


class _Recorder(TorchDispatchMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recording, self._modules = recording, ["the forward function"]
        self._nodes: Any = WeakIdKeyDictionary()  # by tensor, with the count of writes it has seen
        self._writes: Any = WeakIdKeyDictionary()  # by storage
        self._seen = Counter[tuple[object, ...]]()
        # Integers that were computed from one side's ids, such as a view of them.
        self._from_ids = {self.node_of(ids): side for side, ids in recording.ids.items()}

    @contextlib.contextmanager
    def following(self, root: nn.Module) -> Iterator[None]:
        def enter(label: str, *_: object) -> None:
            self._modules.append(label)

        def leave(*_: object) -> None:
            self._modules.pop()

        with contextlib.ExitStack() as hooks:
            for name, module in root.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                    label = f"{name} ({type(module).__name__})" if name else type(module).__name__
                    hooks.enter_context(module.register_forward_pre_hook(partial(enter, label)))
                    hooks.enter_context(module.register_forward_hook(leave, always_call=True))
            yield

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is _ATEN._scaled_dot_product_flash_attention_for_cpu.default:
            op, args, kwargs = _as_plain_attention(*args, **kwargs)
        with self:  # under `inference_mode`, composite operations arrive whole
            if (parts := op.decompose(*args, **kwargs)) is not NotImplemented:
                return parts
        nodes = tree_map_only(Tensor, self.node_of, (args, kwargs))
        result, name = op(*args, **kwargs), op.overloadpacket.__name__.strip("_")
        inputs = [each for each in tree_leaves(nodes) if isinstance(each, Node)]
        for place, output in enumerate(tree_leaves(result)):
            if not isinstance(output, Tensor):
                continue
            if name.startswith("new_") or name.endswith("_like"):  # they read only a shape
                self._add(output, name, None, output.clone().detach)
                continue
            looked_up = self._lookup_side(name, args, output)
            sides = {looked_up, *(each.side for each in inputs)}
            side: Side | None = next((s for s in ("target", "source") if s in sides), None)
            node = self._add(output, name, side, partial(_call, op, place), *nodes)
            if op._schema.is_mutable:
                writes = self._writes.setdefault(output.untyped_storage(), [])
                writes.append((node, _geometry(output)))
            if looked_up:
                self.recording.lookups[looked_up].append(node)
            self._follow_ids(node, args, output)
        return result

    def node_of(self, tensor: Tensor) -> Node:
        """Any write through another view of the tensor is brought into its node."""
        if tensor not in self._nodes:
            return self._add(tensor, "constant", None, tensor.detach)
        node, seen = self._nodes[tensor]
        writes = [
            w for w in self._writes.get(tensor.untyped_storage(), [])[seen:] if w[0] is not node
        ]
        if not writes:
            return node
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        layers = (node, _geometry(tensor)), *writes
        side = next((each.side for each, _ in reversed(layers) if each.side), None)
        overlay = partial(_overlay, size, [geometry for _, geometry in layers])
        return self._add(tensor, "copy", side, overlay, *(each for each, _ in layers))

    def _add(
        self, tensor: Tensor, name: str, side: Side | None, function: Callable[..., Any], *args: Any
    ) -> Node:
        places, kind = self.recording.places, (side, self._modules[-1], name)
        node = Node(len(places), name, self._modules[-1], tensor.shape, side, function, args)
        places[node] = (*kind, self._seen[kind])
        self._seen[kind] += 1
        self._nodes[tensor] = node, len(self._writes.get(tensor.untyped_storage(), ()))
        return node

    def _lookup_side(self, name: str, args: Any, output: Tensor) -> Side | None:
        """Tell whose tokens an operation embeds. Positions counted from ids are not tokens."""
        if name in LOOKUPS and output.is_floating_point() and args[0].dim() == 2:
            for index in (each for each in tree_leaves(args[1:]) if isinstance(each, Tensor)):
                side = self._from_ids.get(self.node_of(index))
                if side and index.flatten().tolist() == self.recording.ids[side][0].tolist():
                    return side
        return None

    def _follow_ids(self, node: Node, args: Any, output: Tensor) -> None:
        side = next((self._from_ids[p] for p in node.parents if p in self._from_ids), None)
        if side and node.name in ("eq", "ne"):
            if torch.as_tensor(args[1]).numel() == 1:
                self.recording.compared_ids.setdefault(side, int(args[1]))
        elif side and not output.is_floating_point() and output.dtype != torch.bool:
            self._from_ids[node] = side


def _as_plain_attention(
    q: Tensor, k: Tensor, v: Tensor, dropout: float = 0, causal: bool = False, **named: Any
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """For a module that chooses PyTorch's fused kernel itself."""
    args = q, k, v, named.get("attn_mask"), dropout, causal
    options = {"scale": named.get("scale"), "enable_gqa": q.shape[1] != k.shape[1]}
    return _ATEN._scaled_dot_product_attention_math.default, args, options


def _call(op: Any, place: int, args: Any, kwargs: Any) -> Tensor:
    """Run an operation again, without touching its arguments or relying on their strides."""
    if op in (_ATEN.view.default, _ATEN._unsafe_view.default):
        return args[0].reshape(args[1])
    if op._schema.is_mutable:
        args, kwargs = tree_map_only(Tensor, torch.clone, (args, kwargs))
    return tree_leaves(op(*args, **kwargs))[place]


def _geometry(tensor: Tensor) -> Geometry:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


def _overlay(size: int, geometries: list[Geometry], *layers: Tensor) -> Tensor:
    storage = layers[0].new_zeros(size)
    for geometry, layer in zip(geometries, layers, strict=True):
        storage.as_strided(*geometry).copy_(layer)
    return storage.as_strided(*geometries[0])
