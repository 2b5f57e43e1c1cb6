"""Runs a format over bytes as the pipeline does, and holds every event against the schema."""

import math
import re
from datetime import datetime
from importlib import import_module
from pathlib import Path
from zoneinfo import ZoneInfo

import orjson
from hypothesis import strategies as st

from logpipe.parsers.base import SNAPSHOT, Context, Sample
from logpipe.parsers.listing import FAILED, HOLDS_ONLY, PARTIAL, TOTALS
from logpipe.parsers.registry import choose
from logpipe.parsers.stream import Stream
from logpipe.parsers.times import iso
from logpipe.schema import field_named

MTIME = "2026-06-15T12:00:00Z"

IS_OF_TYPE = {
    "keyword": lambda value: isinstance(value, str) and value != "",
    "text": lambda value: isinstance(value, str),
    "long": lambda value: type(value) is int and -(2**63) <= value < 2**63,
    "double": lambda value: type(value) in (int, float) and math.isfinite(value),
    "boolean": lambda value: isinstance(value, bool),
    "date": lambda value: re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", value),
}


def pipeline_samples():
    """The files, by name, that the tests of formats offer in `PIPELINE_SAMPLES` for the tests of the pipeline."""
    tests = sorted((Path(__file__).parents[1] / "parsers").glob("test_*.py"))
    offering = [
        import_module(f"tests.parsers.{each.stem}") for each in tests if b"PIPELINE_SAMPLES" in each.read_bytes()
    ]
    return {name: as_bytes(data) for module in offering for name, data in module.PIPELINE_SAMPLES.items()}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def recognised(data, name="file"):
    """The format that the pipeline would choose, or None."""
    data = as_bytes(data)
    return choose(Sample(name, data[:65536], data[-65536:]))


def assert_fits_schema(event):
    for name, value in event.items():
        field = field_named(name)
        assert field, f"{name} is not declared"
        assert isinstance(value, list) == field.many, f"{name}: {value!r}"
        assert all(map(IS_OF_TYPE[field.type], value if field.many else [value])), f"{name}: {value!r}"
    orjson.dumps(event)


def records(form, data, *, cuts=(), name="file", zone="UTC", mtime=MTIME, **options):
    """Parse `data`, restarting from the stored checkpoint at each of `cuts`."""
    data = as_bytes(data)
    context = Context(name, ZoneInfo(zone), int(datetime.fromisoformat(mtime).timestamp() * 1000), **options)
    stream, found = Stream(form, context), []
    for cut in sorted(cuts):
        found += stream.feed(data[stream.offset : cut])
        stream = Stream(form, context, stream.offset, orjson.loads(orjson.dumps(stream.state)))
    found += stream.feed(data[stream.offset :], final=True)
    assert stream.offset == len(data)
    assert sum(record.size for record in found) <= len(data)
    for record in found:
        iso(record.time_ms)
        for event in record.events:
            assert_fits_schema(event)
    return found


def _flattened(found):
    return [
        {"@timestamp": iso(record.time_ms), "event.time_source": record.time_source, **event}
        for record in found
        for event in record.events
    ]


def events(form, data, **options):
    return [event for event in _flattened(records(form, data, **options)) if event["event.dataset"] != SNAPSHOT]


def every_marker(form, data, **options):
    return [event for event in _flattened(records(form, data, **options)) if event["event.dataset"] == SNAPSHOT]


def markers(form, data, **options):
    """Those that show a queue."""
    found = every_marker(form, data, **options)
    return [
        marker for marker in found if not marker["snapshot.dataset"].endswith((FAILED, TOTALS, PARTIAL, HOLDS_ONLY))
    ]


def assert_chunking_is_invisible(form, data, cuts=None, **options):
    """With no `cuts`, restart after every single byte."""
    data = as_bytes(data)
    cuts = range(len(data) + 1) if cuts is None else cuts
    assert records(form, data, cuts=cuts, **options) == records(form, data, **options)


@st.composite
def damaged(draw, data):
    """A strategy for `data` with pieces cut out, repeated or replaced, and offsets to restart at."""
    data = as_bytes(data)
    junk = st.sampled_from([b"\n", b"\r\n", b"\0", b"\xff", b'"', b" ", b"-", b"9" * 25, b"1e999", b"nan", b"\xc2\xb2"])
    for _ in range(draw(st.integers(0, 6))):
        start = draw(st.integers(0, len(data)))
        end = min(len(data), start + draw(st.integers(0, 40)))
        middle = draw(st.one_of(junk, st.binary(max_size=4), st.just(b""), st.just(data[start:end] * 2)))
        data = data[:start] + middle + data[end:]
    return data, draw(st.lists(st.integers(0, len(data)), max_size=8))
