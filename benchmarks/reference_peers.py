"""The reference Transformer on other engines: ids in, ids out, each with a cache."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from seqport.arrays import Ids
from seqport.bundle.manifest import SpecialIds
from seqport.model import Transformer
from seqport.model.layers import MultiHeadAttention
from seqport.model.oracle import as_tensors

# (sources, beams, new tokens) -> outputs of exactly that length, end ids or not
Decode = Callable[[Sequence[Ids], int, int], list[list[int]]]


class PlainLoop:
    """The leanest eager PyTorch: fused attention, a growing cache, and no wait for the device."""

    def __init__(self, model: Transformer, special: SpecialIds, device: str) -> None:
        self._model, self._special, self._device = model, special, device

    @torch.inference_mode()
    def __call__(self, sources: Sequence[Ids], beams: int, length: int) -> list[list[int]]:
        model, count = self._model, len(sources)
        source, mask = (x.to(self._device) for x in as_tensors(sources))
        memory = [[self._heads(x) for x in pair] for pair in model.encode(source, mask)]
        cache: list[list[Tensor]] = [[] for _ in memory]
        ids = torch.full((count * beams, 1), self._special.start, device=self._device)
        totals = torch.full((count, beams), -1e9, device=self._device)
        totals[:, 0] = 0
        first_rows = beams * torch.arange(count, device=self._device)[:, None]
        for position in range(length):
            logits = self._step(ids[:, -1:], position, memory, mask[:, None, None], cache)
            logits[:, self._special.end[0]] = -torch.inf
            if beams == 1:
                ids = torch.cat([ids, logits.argmax(1, keepdim=True)], 1)
                continue
            scores = logits.float().log_softmax(1) + totals.view(-1, 1)
            totals, best = scores.view(count, -1).topk(beams)
            parents = (first_rows + best // logits.shape[1]).flatten()
            ids = torch.cat([ids[parents], (best % logits.shape[1]).view(-1, 1)], 1)
            cache = [[x[parents] for x in pair] for pair in cache]
        return ids[::beams, 1:].tolist()

    def _step(self, tokens: Tensor, position: int, memory: Any, mask: Tensor, cache: Any) -> Tensor:
        decoder: Any = self._model.decoder
        x = decoder.emb(tokens) + decoder.pos.pe[:, position]
        for layer, source, past in zip(decoder.layers, memory, cache, strict=True):
            new = [self._heads(y) for y in layer.self_mha.project(x, None)]
            past[:] = [torch.cat(pair, 2) for pair in zip(past, new, strict=True)] if past else new
            x = self._attend(layer.self_mha, x, past, None)
            by_sentence = x.view(len(mask), -1, x.shape[2])  # beams share their memory
            x = layer.ffn(self._attend(layer.cross_mha, by_sentence, source, mask).view_as(x))
        return self._model.generator(x[:, 0])

    def _attend(
        self, block: MultiHeadAttention, x: Tensor, pair: Any, mask: Tensor | None
    ) -> Tensor:
        y = nn.functional.scaled_dot_product_attention(
            self._heads(block.W_Q(x)), pair[0], pair[1], mask
        )
        return block.join(x, block.linear(y.transpose(1, 2).flatten(2)))

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self._model.config.heads, -1)).transpose(1, 2)


def transformers_generate(model: Transformer, special: SpecialIds, device: str) -> Decode:
    """Marian has the same layers. Its weights are random, which at fixed lengths costs the same."""
    ours, dtype = model.config, model.generator.linear.weight.dtype
    shape = {"layers": ours.decoder_layers, "attention_heads": ours.heads, "ffn_dim": ours.d_ff}
    settings: dict[str, Any] = {
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in shape.items()},
        "vocab_size": max(ours.source_vocab, ours.target_vocab),
        "d_model": ours.d_model,
        "activation_function": "relu",
        "pad_token_id": 0,
        "decoder_start_token_id": special.start,
        "eos_token_id": special.end[0],
        "forced_eos_token_id": None,
    }
    transformers.logging.set_verbosity_error()
    marian: Any = transformers.MarianMTModel(transformers.MarianConfig(**settings))
    marian.to(device, dtype).eval()

    def decode(sources: Sequence[Ids], beams: int, length: int) -> list[list[int]]:
        source, mask = (x.to(device) for x in as_tensors(sources))
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        return marian.generate(source, attention_mask=mask, num_beams=beams, **lengths)[
            :, 1:
        ].tolist()

    return decode


def ctranslate2_translate(
    model: Transformer, special: SpecialIds, device: str, folder: Path
) -> Decode:
    import ctranslate2

    config, half = model.config, model.generator.linear.weight.dtype == torch.float16
    depths = config.encoder_layers, config.decoder_layers
    spec = ctranslate2.specs.TransformerSpec.from_config(depths, config.heads, pre_norm=False)
    _fill_spec(spec, model)
    spec.register_source_vocabulary([str(i) for i in range(config.source_vocab)])
    spec.register_target_vocabulary([str(i) for i in range(config.target_vocab)])
    spec.config.unk_token, spec.config.eos_token = "0", str(special.end[0])
    spec.config.bos_token = spec.config.decoder_start_token = str(special.start)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    kind, _, index = device.partition(":")
    precision = "float16" if half else "float32"
    engine = ctranslate2.Translator(
        str(folder), kind, device_index=int(index or 0), compute_type=precision
    )

    def decode(sources: Sequence[Ids], beams: int, length: int) -> list[list[int]]:
        lengths = {"min_decoding_length": length, "max_decoding_length": length}
        pieces = [list(map(str, source)) for source in sources]
        results = engine.translate_batch(pieces, beam_size=beams, **lengths)
        return [list(map(int, result.hypotheses[0])) for result in results]

    return decode


def _fill_spec(spec: Any, model: Any) -> None:
    def array(*tensors: Tensor) -> Any:
        return torch.cat(tensors).detach().float().cpu().numpy()

    def linear(target: Any, *parts: nn.Linear) -> None:
        target.weight = array(*(part.weight for part in parts))
        if parts[0].bias is not None:
            target.bias = array(*(part.bias for part in parts))

    def sublayer(target: Any, ours: Any, linears: Any, *groups: list[nn.Linear]) -> None:
        target.layer_norm.gamma, target.layer_norm.beta = (
            array(ours.norm.weight),
            array(ours.norm.bias),
        )
        for each, group in zip(linears, groups, strict=True):
            linear(each, *group)

    spec.encoder.embeddings[0].weight = array(model.encoder.emb.lut.weight)
    spec.decoder.embeddings.weight = array(model.decoder.emb.lut.weight)
    linear(spec.decoder.projection, model.generator.linear)
    for stack, ours in (spec.encoder, model.encoder), (spec.decoder, model.decoder):
        stack.position_encodings.encodings = array(ours.pos.pe[0])
        for to, layer in zip(stack.layer, ours.layers, strict=True):
            a, ffn = getattr(layer, "mha", None) or layer.self_mha, layer.ffn
            own = to.self_attention
            sublayer(own, a, own.linear, [a.W_Q, a.W_K, a.W_V], [a.linear])
            sublayer(to.ffn, ffn, [to.ffn.linear_0, to.ffn.linear_1], [ffn.w1], [ffn.w2])
            if a := getattr(layer, "cross_mha", None):
                sublayer(to.attention, a, to.attention.linear, [a.W_Q], [a.W_K, a.W_V], [a.linear])
