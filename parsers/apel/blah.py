"""Blah lines: double-quoted `key=value` items that tie a batch job to its owner and its CE."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ..base import Context, Fields, Format, Record, Sample, State, present, unparsed
from ..text import MAX_PIECES, is_prompt
from ..times import checked
from .common import LineParser, condor_id, mostly_records, sample_lines
from .rules import LONGEST_BLAH_VALUE, NULLS
from .verdict import DroppedLineError, mark, too_long

DATASET = "apel.blah"

_OPENING = '"timestamp='
_TIMESTAMP = re.compile(r"\d\d\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\dZ?", re.ASCII)
_CE_ID = re.compile(r"(?:\w+://)?(\[[^\]]*\]|[^:/]*)(?::([0-9]{1,5})(?:/|$))?")
_EPOCH, _MILLISECOND = datetime.fromisoformat("1970-01-01"), timedelta(milliseconds=1)

Values = tuple[str | None, ...]
"""The first value of each of `_KEYS`, or None if the line has no such item."""

_KEYS = ("timestamp", "userDN", "userFQAN", "ceID", "jobID", "lrmsID", "localUser", "clientID")
_required = itemgetter(*_KEYS[:6])
_JOB_ID = re.compile(r'"lrmsID=([^"]++)"')
_ITEM = re.compile(f'"(?:{"|".join(_KEYS)})=')

# CEs write this order, and reading it in one match takes a third of the time.
_USUAL = re.compile(
    r'"timestamp=([^"]*+)" "userDN=([^"]*+)" "userFQAN=(([^"]++)(?:" "userFQAN=[^"]++){0,50})"'
    r' "ceID=([^"]*+)" "jobID=([^"]*+)" "lrmsID=([^"]*+)"(?: "localUser=([^"]*+)")?(?: "clientID=([^"]*+)")?'
)
_BEFORE_VALUE = re.compile(r'"\s++"(\w++)=')
_LAST_VALUE = re.compile(r'(.*?)"(?: "\w*+)?')  # the next item may be cut within its key
_ESCAPED = re.compile(r'\\(["\\])')


class BlahParser(LineParser):
    """Turns each blah line into an event that says whose job it is."""

    dataset = DATASET

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context, state)
        self._usual: tuple[Any, ...] | None = None
        """The required values of the line that was just read, if it is in the usual form, which APEL reads alike."""
        # A file repeats a few CEs and FQANs on every line.
        self._ce_fields = lru_cache(maxsize=16)(ce_fields)
        self._vo_fields = lru_cache(maxsize=256)(_vo_fields)

    def read(self, line: str, offset: int, size: int) -> Record | None:
        usual = "\\" not in line and _USUAL.fullmatch(line)
        if not (usual or _ITEM.match(line)):
            if is_prompt(line) or not (self._state.get("started") or _ITEM.search(line)):
                return None
            return unparsed(offset, size, line, 'not a blah line: it does not start with a "key=value" item')
        self._state["started"] = True
        if line.count(_OPENING) > 1:
            return unparsed(offset, size, line, "two blah lines have run together")
        values: Values
        if usual:
            values, fqans = usual.group(1, 2, 4, 5, 6, 7, 8, 9), usual[3].split('" "userFQAN=')
        else:
            values, fqans = _in_any_order(line)
        self._usual = values[:6] if usual and not usual[1].endswith("Z") else None
        try:
            time_ms = None if values[0] is None else _time(values[0])
        except ValueError as error:
            return unparsed(offset, size, line, f"cannot read the timestamp: {error}")
        return Record(offset, size, line, time_ms, [self._event(line, values, fqans)])

    def _event(self, line: str, values: Values, fqans: list[str]) -> Fields:
        _, dn, fqan, ce_id, grid_job_id, job_id, user, client_id = values
        event: Fields = {
            "event.dataset": DATASET,
            "event.action": "job_mapped",
            "message": line,
            **self._ce_fields(ce_id or ""),
            **self._vo_fields(fqan or ""),
        }
        if job_id:
            event["job.id"] = job_id
            if short_id := condor_id(job_id):
                event["apel.condor_id"] = short_id
        if grid_job_id:
            event["apel.grid_job_id"] = grid_job_id
        if client_id:
            event["apel.client_id"] = client_id
        if dn:
            event["user.dn"] = dn
        if user:
            event["user.name"] = user
        if fqans:
            event["apel.fqans"] = fqans
        return event

    def judge(self, raw: str, line: str, event: Fields | None) -> Fields:
        if event and self._usual and raw.removesuffix("\n") == line and "job.id" in event:
            if fault := _refusal(self._usual):
                mark(event, *fault)
            return {}
        fields = {} if event is None else event
        try:
            values, time_ms = _as_apel(raw)
        except DroppedLineError as error:
            if event is None and (job_id := _JOB_ID.search(line)) and line.count(_OPENING) == 1 and line[0] != "#":
                fields["job.id"] = job_id[1]
            if event or fields:
                mark(fields, error.problem, error.detail)
            return {} if event else fields
        if event is None:
            fields = self._event(line, (*values, None, None), []) | {"apel.time_seconds": time_ms // 1000}
            del fields["event.dataset"], fields["event.action"]
        if fault := _refusal(values):
            mark(fields, *fault)
        elif values[-1] != fields.get("job.id"):
            mark(fields, "id_garbled")
        return {} if event else fields


def _as_apel(line: str) -> tuple[tuple[str, ...], int]:
    """The six required values, and the time. APEL cuts the line at each quote, and skips pieces of one character."""
    try:
        items = dict([piece.split("=", 1) for piece in reversed(line.split('"', MAX_PIECES)) if len(piece) > 1])
        values: tuple[str, ...] = _required(items)
    except KeyError as error:
        raise DroppedLineError(f"it has no {error.args[0]}", "blah_missing_field") from None
    except ValueError:
        why = "a value holds a quote, or there is more than one space between two items"
        if not line.endswith(('"\n', '"')):
            why = "it ends in CR LF" if line.endswith('"\r\n') else "it does not end with the quote of its last item"
        raise DroppedLineError(why, "blah_rejected") from None
    try:
        if not values[0].endswith("Z"):
            return values, _time(values[0])
    except ValueError:
        pass
    raise DroppedLineError("the timestamp is not YYYY-MM-DD HH:MM:SS", "blah_rejected")


def _refusal(values: tuple[str, ...]) -> tuple[str, str] | None:
    _, dn, fqan, ce_id, _, _ = values
    if not fqan.startswith("/"):
        return "fqan_unusable", "the first FQAN does not start with /" if fqan else "the first FQAN is empty"
    if dn.lower() in NULLS or ce_id.lower() in NULLS:
        return "value_refused", f"the {'userDN' if dn.lower() in NULLS else 'ceID'} is empty, None or NULL"
    if max(map(len, values)) > LONGEST_BLAH_VALUE:
        details = (too_long(key, value, LONGEST_BLAH_VALUE) for key, value in zip(_KEYS, values, strict=False))
        if detail := next(filter(None, details), None):
            return "value_refused", detail
    return None


def _in_any_order(line: str) -> tuple[Values, list[str]]:
    """The values, and every FQAN. An item that was cut short is left out."""
    _, *parts = _BEFORE_VALUE.split('" ' + line, MAX_PIECES)
    keys, values = parts[::2], parts[1::2]
    if last := _LAST_VALUE.fullmatch(values.pop()):
        values.append(last[1])
    if "\\" in line:
        values = [_ESCAPED.sub(r"\1", value) for value in values]
    items = list(zip(keys, values, strict=False))
    return tuple(map(dict(reversed(items)).get, _KEYS)), [value for key, value in items if key == "userFQAN" and value]


def _time(text: str) -> int:
    """Every writer uses UTC, whatever the host's zone."""
    if not _TIMESTAMP.fullmatch(text):
        raise ValueError("it is not YYYY-MM-DD HH:MM:SS")
    return checked((datetime.fromisoformat(text[:19]) - _EPOCH) // _MILLISECOND)


def ce_fields(ce_id: str) -> Fields:
    match = _CE_ID.match(ce_id)
    host, port = match.groups() if match else ("", None)
    return present({"ce.id": ce_id, "ce.host": host.lower(), "ce.port": port and int(port)})


def _vo_fields(fqan: str) -> Fields:
    if not fqan.startswith("/"):
        return present({"vo.fqan": fqan})
    pieces = fqan.partition(";")[0].split("/")[1:]
    role = next((piece for piece in pieces if piece.lower().startswith("role=")), None)
    group = pieces[: pieces.index(role)] if role else pieces
    return present(
        {
            "vo.fqan": fqan,
            "vo.name": pieces[0],
            "apel.vo_group": "".join(f"/{piece}" for piece in group if piece),
            "apel.vo_role": role,
        }
    )


def _recognise(sample: Sample) -> bool:
    opening = _OPENING.encode()
    if opening not in sample.head and opening not in sample.tail:
        return False
    found = sample_lines(sample)
    return any(line.startswith(_OPENING) for line in found) and mostly_records(found, _ITEM.match)


FORMAT = Format(DATASET, (DATASET,), _recognise, BlahParser)
