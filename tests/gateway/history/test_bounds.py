"""No traffic makes the dashboard hold much memory, or the event loop for long."""

import gc
import tracemalloc
from contextlib import contextmanager

import pytest

from gateway.capture import Capture
from gateway.history import captures
from gateway.history.journal import RECENT, TROUBLED, Journal
from gateway.record import Record
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, Text
from normalizers.repairs import Repair, Repairs
from tests.gateway.dashboard.reading import CAPTURE, bodies, data, detail
from tests.harness import DONE, chunk, fail, raw

MIB = 1 << 20


@contextmanager
def retaining_less_than(limit):
    tracemalloc.start()
    try:
        yield
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < limit
    finally:
        tracemalloc.stop()


def test_endless_names_do_not_grow_it():
    journal = Journal()
    with retaining_less_than(4 * MIB):
        for number in range(10_000):
            name = f"{number}{'x' * 10_000}"
            record = Record(str(number), Repairs({}), name, model=name, model_label="*", finish_reasons=[name])
            record.ended, record.error = record.began, GatewayError(400, name, code=name) if number < 5000 else None
            record.number, record.user, record.operation = number, name, "chat"
            record.repairs.fire(Repair.ROLE)
            journal.add(record)
    assert len(journal.ended()) == RECENT + TROUBLED
    steps = journal.usage.steps("1h", record.ended)
    assert sum(used.requests for step in steps for used in step.used.values()) == 10_000


@pytest.mark.parametrize(
    ("path", "capture"), [("/v1/chat/completions", False), ("/v1/chat/completions", True), ("/v1/messages", True)]
)
async def test_a_large_request_that_failed_is_let_go(rig, path, capture):
    weir = await rig.weir(fail(400, "No."), kind="anthropic", admin={"capture": capture})
    await weir.chat()
    with retaining_less_than(12 * MIB):  # The connections hold on to the last one.
        for _ in range(8):
            await weir.post(path, messages=[{"role": "user", "content": "word " * (MIB // 2)}], max_tokens=9)
        await weir.chat()
        del weir.backend.requests[1:]
    assert (await data(weir, "requests", backend="b", q="400"))["found"] == 10


def test_old_captures_make_room(monkeypatch):
    monkeypatch.setattr(captures, "BUFFER_BYTES", 8 * MIB)
    journal = Journal()
    journal.captures = True
    with retaining_less_than(9 * MIB):
        for number in range(40):
            capture = Capture(b" " * MIB, events=[Text(0, f"{number} " * MIB)], written=[b" " * (4 * MIB + number)])
            journal.add(Record("id", Repairs({}), number=number, capture=capture))
        del capture
    assert list(journal.buffer.kept) == [38, 39]


@pytest.mark.parametrize(
    "event", [lambda at: Text(0, "word "), lambda at: CallDelta(0, at, name="f")], ids=["words", "calls"]
)
def test_only_the_start_of_a_huge_reply_is_read(event):
    journal = Journal()
    journal.captures = True
    events, written = map(event, range(500_000)), iter([b" " * 200] * 500_000)
    journal.add(Record("id", Repairs({}), capture=Capture(b" " * 64 * MIB, events=events, written=written)))
    assert min(len(list(events)), len(list(written))) > 400_000
    assert journal.buffer.kept[0].said.whole is False


async def test_a_long_exchange_is_shown_in_part_and_says_so(rig):
    pieces = (chunk(role="assistant"), chunk(content="word " * 200) * 3000, chunk("stop"), DONE)
    weir = await rig.weir(raw(*pieces), admin=CAPTURE, repairs={"runaway": "off"})
    await weir.chat(messages=[{"role": "user", "content": "word " * MIB}], stream=True)
    capture, wire = (await detail(weir))["capture"], await bodies(weir)
    assert capture["whole"] is False
    assert all(capture[side][0]["content"].startswith("word word") for side in ("before", "after"))
    parts = (wire["body"], wire["written"], wire["exchanges"][0]["sent"], wire["exchanges"][0]["received"])
    assert all(0 < len(part["text"]) <= captures.REPLY_BYTES and not part["whole"] for part in parts)
