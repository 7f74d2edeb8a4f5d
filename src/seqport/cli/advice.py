"""What the commands that translate at length tell a user who could have more speed."""

import logging
from collections.abc import Iterable

from seqport.runtime import Translator

log = logging.getLogger(__name__)


def suggest_kernels(translators: Iterable[Translator]) -> None:
    if any(translator.lacks_kernels for translator in translators):
        log.info(
            "the kernels are not installed, so this is slower than it could be; "
            "install their wheel, or run `pip install ./kernels` in a clone of seqport"
        )
