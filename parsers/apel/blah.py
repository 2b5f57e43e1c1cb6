"""Blah lines: double-quoted `key=value` items that tie a batch job to its owner and its CE."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

from ..base import Context, Fields, Format, Record, Sample, State, present, unparsed
from ..text import is_prompt
from ..times import checked
from .common import LineParser, condor_id, mostly_records, sample_lines

DATASET = "apel.blah"

_OPENING = '"timestamp='
_ITEM = re.compile(r'"(?:timestamp|userDN|userFQAN|ceID|jobID|lrmsID|localUser|clientID)=')
_BEFORE_VALUE = re.compile(r'"\s++"(\w++)=')
_LAST_VALUE = re.compile(r'(.*?)"(?: "\w*+)?')  # the next item may be cut within its key
_ESCAPED = re.compile(r'\\(["\\])')
_TIMESTAMP = re.compile(r"\d\d\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\dZ?", re.ASCII)
_CE_ID = re.compile(r"(?:\w+://)?(\[[^\]]*\]|[^:/]*)(?::([0-9]{1,5})(?:/|$))?")
_REQUIRED = frozenset(("timestamp", "userDN", "userFQAN", "ceID", "jobID", "lrmsID"))
_EPOCH, _MILLISECOND = datetime.fromisoformat("1970-01-01"), timedelta(milliseconds=1)


class BlahParser(LineParser):
    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        # A file repeats a few CEs and FQANs on every line.
        self._ce_fields = lru_cache(maxsize=16)(ce_fields)
        self._vo_fields = lru_cache(maxsize=256)(_vo_fields)

    def read(self, line: str, offset: int, size: int) -> Record | None:
        if not _ITEM.match(line):
            if is_prompt(line) or not (self._state.get("started") or _ITEM.search(line)):
                return None
            return unparsed(offset, size, line, 'not a blah line: it does not start with a "key=value" item')
        self._state["started"] = True
        if line.count(_OPENING) > 1:
            return unparsed(offset, size, line, "two blah lines have run together")
        items, fqans = _items(line)
        try:
            time_ms = _time(items["timestamp"]) if "timestamp" in items else None
        except ValueError as error:
            return unparsed(offset, size, line, f"cannot read the timestamp: {error}")
        return Record(offset, size, line, time_ms, [self._event(line, items, fqans)])

    def _event(self, line: str, items: dict[str, str], fqans: list[str]) -> Fields:
        fqan = items.get("userFQAN", "")
        event: Fields = {
            "event.dataset": DATASET,
            "event.action": "job_mapped",
            "message": line,
            **self._ce_fields(items.get("ceID", "")),
            **self._vo_fields(fqan),
        }
        if job_id := items.get("lrmsID"):
            event["job.id"] = job_id
            if short_id := condor_id(job_id):
                event["apel.condor_id"] = short_id
        if grid_job_id := items.get("jobID"):
            event["apel.grid_job_id"] = grid_job_id
        if client_id := items.get("clientID"):
            event["apel.client_id"] = client_id
        if dn := items.get("userDN"):
            event["user.dn"] = dn
        if user := items.get("localUser"):
            event["user.name"] = user
        if fqans:
            event["apel.fqans"] = fqans
        if not items.keys() >= _REQUIRED:
            event["apel.problem"] = "blah_missing_field"
        elif not fqan.startswith("/"):
            event["apel.problem"] = "fqan_unusable"
        return event


def _items(line: str) -> tuple[dict[str, str], list[str]]:
    """The first value of each key, and every FQAN. An item that was cut short is left out."""
    parts = _BEFORE_VALUE.split('" ' + line)
    keys, values = parts[1::2], parts[2::2]
    if last := _LAST_VALUE.fullmatch(values.pop()):
        values.append(last[1])
    if "\\" in line:
        values = [_ESCAPED.sub(r"\1", value) for value in values]
    items: dict[str, str] = {}
    fqans = []
    for key, value in zip(keys, values, strict=False):
        if key not in items:
            items[key] = value
        if key == "userFQAN" and value:
            fqans.append(value)
    return items, fqans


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
