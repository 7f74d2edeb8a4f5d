"""Handing over one translation's tokens as they are chosen."""

import queue
import threading
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from seqport.codec import Source
from seqport.runtime.call import Call
from seqport.runtime.decoding import Ints
from seqport.runtime.runner import Runner
from seqport.runtime.search import Bools


@dataclass(frozen=True)
class Token:
    id: int
    text: str  # what it adds; the first bytes of a character add nothing


class Transcript:
    """Turns ids into tokens whose texts join to the whole translation."""

    def __init__(self, call: Call) -> None:
        self._codec, self._ids, self._shown = call.codec, list[int](), 0

    def add(self, ids: Iterable[int]) -> list[Token]:
        return [self._token(i) for i in ids if i not in self._codec.special.end]

    def _token(self, token_id: int) -> Token:
        self._ids.append(token_id)
        text = self._codec.target.decode(self._ids).rstrip("\ufffd")
        added, self._shown = text[self._shown :], max(self._shown, len(text))
        return Token(token_id, added)


def stream_tokens(runner: Runner, call: Call, source: Source) -> Generator[Token, None, None]:
    if not source.ids:
        return
    chosen: queue.SimpleQueue[list[int] | None] = queue.SimpleQueue()
    abandoned, transcript = threading.Event(), Transcript(call)

    def listener(_: Ints, tokens: Ints) -> Bools:
        chosen.put(tokens.tolist())
        return np.array([not abandoned.is_set()])

    future = runner.submit(partial(call.decode, listener=listener), [source])
    future.add_done_callback(lambda _: chosen.put(None))
    try:
        yield from transcript.add(call.options.opening)
        for ids in iter(chosen.get, None):
            yield from transcript.add(ids)
        future.result()
    finally:
        abandoned.set()
