"""Any other architecture that Transformers has, worked out by watching Transformers' own class."""

import dataclasses
import logging
from functools import partial

from seqport.bundle.manifest import Vocabulary
from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Config
from seqport.model.discovery.discover import discover
from seqport.model.discovery.graph import NotUnderstood
from seqport.model.importers import fsmt, generation, huggingface
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import Irreproducible, Packed, TextSide, saved_text
from seqport.model.importers.transformers_oracle import uncached_logits
from seqport.options import ImportOptions

log = logging.getLogger(__name__)

_MOST_POSITIONS = 1024


def load(pretrained: Pretrained, options: ImportOptions) -> Checkpoint:
    _require_text_to_text(pretrained)
    options.refuse_misplaced(pretrained, has_config=True)
    log.info("working out the architecture %r", pretrained.model_type)
    module = pretrained.load_merged_model()
    # Past this, some classes replace their table of positions, and do not fail.
    positions = getattr(pretrained.config, "max_position_embeddings", None) or _MOST_POSITIONS
    try:
        forward = partial(uncached_logits, module)
        model = discover(module, forward, min(positions, _MOST_POSITIONS)).model
    except NotUnderstood as error:
        raise SeqportError(f"{pretrained} ({pretrained.model_type}): {error}") from error
    defaults = generation.read_defaults(pretrained)
    text = _text(pretrained, model.config, options)
    checkpoint = huggingface.describe(pretrained, model, text, defaults, options)
    return dataclasses.replace(checkpoint, is_discovered=True)


def _require_text_to_text(pretrained: Pretrained) -> None:
    import transformers

    kind = pretrained.model_type
    if kind not in transformers.CONFIG_MAPPING:
        raise SeqportError(
            f"{pretrained}: Transformers has no architecture {kind!r:.60}, and a checkpoint's own "
            "code is never run; build the model yourself, and give it to CustomModel.from_module"
        )
    config = pretrained.config
    is_seq2seq = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    if not (is_seq2seq and config.is_encoder_decoder):
        raise SeqportError(f"{pretrained}: {kind!r} is not an encoder-decoder from text to text")


def _text(pretrained: Pretrained, config: Config, options: ImportOptions) -> TextSide:
    """A side whose text we could get wrong has ids in its place."""
    source, target = (
        Packed(Vocabulary("ids", size), {}) for size in (config.source_vocab, config.target_vocab)
    )
    try:
        if fsmt.is_moses(pretrained.tokenizer):
            return fsmt.text(pretrained, config, options)
        text = saved_text(pretrained, config, options)
    except Irreproducible as error:
        if options.prefix:
            raise
        log.warning("%s; so the bundle takes and returns ids", error)
        return TextSide(source=source, target=target, before_source=(), after_source=())
    if config.source_vocab == config.target_vocab:
        return text
    log.warning("%s: its tokenizer is not the decoder's, so the bundle returns ids", pretrained)
    return dataclasses.replace(text, target=target)
