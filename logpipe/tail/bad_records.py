"""Stores a record as unparsed text when it keeps making logpipe fail, so that the rest of its file is still read."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from logpipe.errors import LogpipeError
from logpipe.parsers.base import Context, Fields, Format, Record, State, unparsed
from logpipe.parsers.text import decode, lines
from logpipe.tail.documents import body_of

_KEPT_BYTES = 2**16


def fault_in_words(error: Exception) -> str:
    """Describe an error by its type alone. Its message can quote a record whose secrets are not yet removed."""
    return f"logpipe failed with {type(error).__name__}"


def tolerant(form: Format) -> Format:
    """The same format, with a parser that turns a record that it fails on into an unparsed one."""
    return replace(form, parser=partial(_TolerantParser, form))


def one_by_one(
    records: list[Record], data: bytes, offset: int, documents: Callable[[list[Record]], Iterator[Fields | None]]
) -> Iterator[Fields | None]:
    """Make the documents of each record separately, and store as text a record for which that fails.

    `records` were parsed from `data`, which lies at `offset`.
    """
    for record in records:
        try:
            found = list(documents([record]))
            for document in filter(None, found):
                body_of(document)
        except LogpipeError:
            raise
        except Exception as error:
            raw = data[record.offset - offset :][: record.size] if record.offset >= offset else b""
            stand_in = _as_text(record.offset, raw, error)
            found = list(documents([replace(stand_in, time_ms=record.time_ms, time_source=record.time_source)]))
        yield from found


class _TolerantParser:
    """Wraps a parser. When that fails, it is fed one more line at a time, to find the one record at fault."""

    def __init__(self, form: Format, context: Context, state: State) -> None:
        self._form = form
        self._context = context
        self._state = state

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        try:
            return self._attempt(data, offset, final)
        except Exception:
            return self._line_by_line(data, offset, final)

    def _line_by_line(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        for start, end, _ in lines(data, final):
            while used < end:
                try:
                    found, size = self._attempt(data[used:end], offset + used, final and end == len(data))
                except Exception as error:
                    # Where records have no terminator, the line that sets off the failure begins the next one.
                    given_up = start if self._form.open_ended and used < start else end
                    records.append(_as_text(offset + used, data[used:given_up], error))
                    used = given_up
                else:
                    records += found
                    used += size
                    break
        return records, used

    def _attempt(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        state = copy.deepcopy(self._state)
        result = self._form.parser(self._context, state).feed(data, offset, final)
        self._state.clear()
        self._state.update(state)
        return result


def _as_text(offset: int, raw: bytes, error: Exception) -> Record:
    return unparsed(offset, len(raw), decode(raw[:_KEPT_BYTES]).rstrip(), fault_in_words(error))
