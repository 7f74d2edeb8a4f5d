import asyncio

import pytest

from seqport import SeqportError, Translator
from seqport.codec import Source
from seqport.runtime.call import Call
from seqport.serve.scheduler import Scheduler, Ticket
from tests.support.paths import SAMPLE


@pytest.fixture
def play(bundle):
    """Submit requests at once. Return their outcomes, the order of their ends, and batch sizes."""
    translator = Translator(bundle, "cpu", workers=1, batch_size=8)
    call = Call(translator.codec, translator.options)

    async def played(requests):
        sizes, loads, order = [], [], []
        scheduler = Scheduler(
            translator.runner, 1000, lambda size: (sizes.append(size), loads.append(scheduler.load))
        )
        read = lambda line: call.codec.encode(line) if isinstance(line, str) else line  # noqa: E731
        tickets = [Ticket(call, list(map(read, lines))) for lines in requests]
        for number, ticket in enumerate(tickets):
            ticket.done.add_done_callback(
                lambda _, number=number: order.append((number, len(sizes)))
            )
            scheduler.submit(ticket)
        outcomes = await asyncio.gather(*(t.done for t in tickets), return_exceptions=True)
        assert scheduler.load == 0
        assert loads == sorted(loads, reverse=True)
        assert len(loads) < 3 or loads[-1] < loads[0]  # room comes back batch by batch
        return outcomes, order, sizes

    return lambda *requests: asyncio.run(played(requests))


def test_a_lone_request_starts_at_once_and_the_rest_share(play):
    assert play(*([line] for line in SAMPLE[:9]))[2] == [1, 8]


def test_a_long_document_does_not_starve_a_short_request(play, translator):
    (document, _), order, sizes = play(SAMPLE, [SAMPLE[0] + " " + SAMPLE[1]])
    assert order[0][0] == 1
    assert order[0][1] <= 4 < 18 < len(sizes)
    assert [r.text for r in document] == [r.text for r in translator.translate(SAMPLE)]


def test_a_bad_request_does_not_fail_its_neighbours(play, translator):
    (_, left, bad, right), _, sizes = play(["Hi"], [SAMPLE[0]], [Source([10**6])], [SAMPLE[1]])
    assert sizes[:2] == [1, 3]
    assert isinstance(bad, SeqportError)
    assert [left[0].text, right[0].text] == [r.text for r in translator.translate(SAMPLE[:2])]


def test_a_short_line_does_not_wait_for_the_longest_of_its_batch(play, translator):
    long, short = max(SAMPLE, key=len), min(SAMPLE, key=len)
    (_, *outcomes), order, sizes = play(["Hi"], [long], [short])
    assert sizes == [1, 2]
    assert [number for number, _ in order] == [0, 2, 1]
    assert [r.text for [r] in outcomes] == [r.text for r in translator.translate([long, short])]
