"""CTranslate2 behind HTTP, for a T5 model. Like the Go example, it translates each POST's body."""

import argparse
import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import web
from sentencepiece import SentencePieceProcessor

MOST_CLIENTS = 128

Pieces = list[str]


class EachRequest:
    """Every request is an asynchronous batch of its own, as CTranslate2 offers it."""

    def __init__(self, args: argparse.Namespace) -> None:
        # Its converters would load these, which takes seconds.
        sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
        from ctranslate2 import Translator

        self.translator = Translator(
            str(args.model),
            inter_threads=args.inter,
            intra_threads=args.intra,
            max_queued_batches=-1,  # or submitting would block the event loop
        )
        self.search = {"beam_size": 1, "max_decoding_length": args.max_tokens}
        self.waiters = ThreadPoolExecutor(MOST_CLIENTS)  # a result has no callback

    async def translate(self, source: Pieces) -> Pieces:
        [target] = await self.translate_batch([source])
        return target

    async def translate_batch(self, sources: list[Pieces]) -> list[Pieces]:
        futures = self.translator.translate_batch(sources, asynchronous=True, **self.search)
        return await asyncio.get_running_loop().run_in_executor(
            self.waiters, lambda: [future.result().hypotheses[0] for future in futures]
        )


class Gathering(EachRequest):
    """An idle worker takes the oldest request, and the waiting ones nearest to it in length."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        self.batch_size, self.workers = args.batch, asyncio.Semaphore(args.inter)
        self.waiting: list[tuple[Pieces, asyncio.Future[Pieces]]] = []
        self.turns: set[asyncio.Task[None]] = set()

    async def translate(self, source: Pieces) -> Pieces:
        target = asyncio.Future[Pieces]()
        self.waiting.append((source, target))
        turn = asyncio.create_task(self._take_turn())
        self.turns.add(turn)  # the loop holds a task only weakly
        turn.add_done_callback(self.turns.remove)
        return await target

    async def _take_turn(self) -> None:
        async with self.workers:
            if not self.waiting:
                return
            length = len(self.waiting[0][0])
            nearest = sorted(self.waiting, key=lambda request: abs(len(request[0]) - length))
            batch = nearest[: self.batch_size]
            self.waiting = [request for request in self.waiting if request not in batch]
            targets = await self.translate_batch([source for source, _ in batch])
            for (_, future), target in zip(batch, targets, strict=True):
                future.set_result(target)


async def serve(args: argparse.Namespace) -> None:
    engine = Gathering(args) if args.batch else EachRequest(args)
    tokenizer = SentencePieceProcessor(str(args.model / "tokenizer.model"))

    async def answer(request: Any) -> Any:
        source = [*tokenizer.encode(args.prefix + await request.text(), out_type=str), "</s>"]
        return web.json_response({"text": tokenizer.decode(await engine.translate(source))})

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--inter", type=int, default=1, help="batches that run at once")
    parser.add_argument("--intra", type=int, default=1, help="threads for each batch")
    parser.add_argument("--batch", type=int, help="gather up to this many waiting requests")
    asyncio.run(serve(parser.parse_args()))


if __name__ == "__main__":
    main()
