"""Loading the eager model that a bundle is compared with."""

import dataclasses
import os

from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import Model, load_checkpoint, recorded_location
from seqport.options import SearchOptions
from seqport.runtime import Translator
from seqport.runtime.diagnostics import state_width


def load_source_model(
    translator: Translator, model: Model | None, options: SearchOptions
) -> Checkpoint:
    """The bundle's own model must be unchanged. One that the user names is taken as it is."""
    manifest, origin = translator.manifest, translator.manifest.model
    location = recorded_location(origin) if model is None else model
    given = dataclasses.replace(
        origin.hints,
        source_lang=options.source_lang or origin.hints.source_lang,
        target_lang=options.target_lang or origin.hints.target_lang,
    )
    if origin.location not in (str(location), os.path.abspath(str(location))):
        given = dataclasses.replace(given, revision=None, adapter=None)  # they were that model's
    try:
        checkpoint = load_checkpoint(location, given)
    except SeqportError as error:
        if model is not None:
            raise
        raise SeqportError(
            f"this bundle's checkpoint cannot be loaded from where export found it ({error}); "
            "give its place here as --model, or skip parity with --no-eager"
        ) from error
    if model is None and origin.sha256 not in (None, checkpoint.sha256):
        moved = origin.revision not in (None, checkpoint.revision)
        revision = f" from revision {origin.revision}" if moved else ""
        raise SeqportError(
            f"{location} has changed since this bundle was exported{revision}; "
            "export it again, or give it as --model to compare them anyway"
        )
    config, sizes = (
        checkpoint.model.config,
        (manifest.source_vocabulary.size, manifest.target_vocabulary.size),
    )
    theirs = config.source_vocab, config.target_vocab, 2 * config.decoder_layers * config.d_cache
    if (*sizes, state_width(translator)) != theirs:
        raise SeqportError(f"{location} is not the shape of this bundle's model")
    return checkpoint
