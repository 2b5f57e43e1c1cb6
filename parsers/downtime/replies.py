"""A registry's reply: one event for each downtime and host, and a marker that says what the reply would have listed."""

import re
from hashlib import blake2b
from xml.etree.ElementTree import Element

from ..base import SNAPSHOT, Context, Fields, Format, Record, Sample, State, TimeSource, present, unparsed
from ..listing import NEAR_THE_TOP, date_line
from ..text import decode
from ..times import iso
from .entries import REGISTRIES, DowntimeEntry, Registry, parse_xml
from .reach import is_paged, latest_time_in, reach

DATASET = "downtime.declared"

_START = re.compile(rb"(?>[ \t]|\xef\xbb\xbf)*+(?=<[?!\w])")
_LATER_START = re.compile(rb"\n" + _START.pattern)
_COMMENT = rb"<!--.*?(?:-->|\Z)"
_ROOT = rb"(?:results|ROOT|Downtimes)"
# A reply ends with its root or, if it was cut off, where the next one starts.
_END = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|%b|(?P<end></%b\s*+>|<%b(?:\s[^<>]*+(?<=/)|/)>)|(?P<next><\?xml\s)"
    % (_COMMENT, _ROOT, _ROOT),
    re.DOTALL,
)
_COMMENTS = re.compile(_COMMENT, re.DOTALL)
_FIRST_TAG = re.compile(rb"<(\w++)")
_NO_DOWNTIMES = re.compile(
    rb"(?:<\?xml[^<>]*+>)?\s*+<results(?:\s[^<>]*+|/)?>\s*+(?:<meta>(?>(?!</meta>).)*+</meta>\s*+)?(?:</results>\s*+)?",
    re.DOTALL,
)
_PAGED = "this reply may be one page of several: fetch the others too, or narrow the query so that it needs no paging"


class ReplyParser:
    """Parses saved replies, each once it is whole. The state has the last date line, and each registry's last time."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        while (start := _start_of_reply(data, used)) is not None:
            self._note_dates(data[used:start])
            end = _end_of_reply(data, start)
            if end is None and not final:
                return records, start
            raw = data[start:end]
            records += self._reply(offset + start, raw)
            used = start + len(raw)
        end = len(data) if final else max(used, data.rfind(b"\n") + 1)
        self._note_dates(data[used:end])
        return records, end

    def _note_dates(self, between_replies: bytes) -> None:
        for line in decode(between_replies).split("\n"):
            if line and (time_ms := date_line(line.strip(), self._context.zone, self._state.get("dated"))):
                self._state["dated"] = time_ms

    def _reply(self, offset: int, raw: bytes) -> list[Record]:
        if not _COMMENTS.sub(b"", raw).strip():
            return []
        text = decode(raw).rstrip()
        try:
            root = parse_xml(text)
            if root.tag not in REGISTRIES:
                raise ValueError("the XML is not a list of downtimes from GOCDB or OSG Topology")
        except ValueError as error:
            return [unparsed(offset, len(raw), text, str(error))]
        records = self._listing(offset, REGISTRIES[root.tag], root)
        if records:  # an entry may be spread over the reply, so all share its offset and the first counts its bytes
            records[0].size = len(raw)
        return records

    def _listing(self, offset: int, registry: Registry, root: Element) -> list[Record]:
        time_ms, source = self._time_of_reply(registry.name)
        request = self._context.request
        about = {"downtime.request": blake2b(request.encode(), digest_size=10).hexdigest()} if request else {}
        records, ends_ms, unreadable_ids = _records(offset, registry, root, about | {"downtime.reported": iso(time_ms)})
        if is_paged(root):
            records.append(unparsed(offset, 0, "a paged reply from GOCDB", _PAGED))
        if records and not ends_ms:
            return records
        marker = {
            "event.dataset": SNAPSHOT,
            "snapshot.dataset": DATASET,
            "snapshot.time": iso(time_ms),
            "snapshot.rows": len(ends_ms),
            "downtime.registry": registry.name,
            "downtime.reply.unreadable_ids": sorted(filter(None, unreadable_ids)),
        }
        if "" not in unreadable_ids and _holds_only_downtimes(registry, root):
            marker |= reach(root, request, time_ms, ends_ms)
        return [*records, Record(offset, 0, SNAPSHOT, time_ms, [present(marker | about)], source)]

    def _time_of_reply(self, registry: str) -> tuple[int, TimeSource]:
        """Copying a file can move its mtime on, but not past the date in its name."""
        context, state = self._context, self._state
        time_ms, source = context.capture_time
        if "dated" in state:
            time_ms, source = state["dated"], "snapshot"
        elif source == "mtime":
            time_ms = min(time_ms, latest_time_in(context.name, context.zone) or time_ms)
        if registry in state:  # appended, and so newer; the replies before it keep their times as the file grows
            time_ms, source = max(time_ms, state[registry] + 1), "neighbour" if source == "mtime" else source
        state[registry] = time_ms
        return time_ms, source


def _start_of_reply(data: bytes, start: int) -> int | None:
    match = _START.match(data, start) or _LATER_START.search(data, start)
    return match.end() if match else None


def _end_of_reply(data: bytes, start: int) -> int | None:
    for match in _END.finditer(data, start):
        if match["end"]:
            return match.end()
        if match["next"] and match.start() > start:
            return match.start()
    return None


def _holds_only_downtimes(registry: Registry, root: Element) -> bool:
    """Anything else may be an error, or the answer to another question."""
    known = (registry.entry_tag, *registry.other_tags)
    return not (root.text or "").strip() and all(child.tag in known for child in root)


def _records(offset: int, registry: Registry, root: Element, about: Fields) -> tuple[list[Record], list[int], set[str]]:
    """Also the end of each downtime, and the ids of the entries that cannot be read."""
    records: dict[str, Record] = {}
    services: dict[str, dict[str, None]] = {}
    ends_ms: dict[str, int] = {}
    unreadable_ids: set[str] = set()
    for entry in (entry for element in root.iter(registry.entry_tag) for entry in registry.entries(element)):
        try:
            record, end_ms = _record(offset, registry, entry)
            ends_ms.setdefault(record.key, end_ms)
            services.setdefault(record.key, {}).update(dict.fromkeys(filter(None, entry.services)))
        except ValueError as error:
            record = unparsed(offset, 0, _spelt_out(entry), f"cannot read this downtime: {error}")
            unreadable_ids.add(entry.id)
        records.setdefault(record.key, record)
    for key, names in services.items():
        records[key].events[0] |= present({"downtime.services": list(names)}) | about
    return list(records.values()), list(ends_ms.values()), unreadable_ids


def _record(offset: int, registry: Registry, entry: DowntimeEntry) -> tuple[Record, int]:
    host = entry.host.lower().removesuffix(".")
    if not entry.id or not host:
        raise ValueError("it names no host" if entry.id else "it has no id")
    start, end = _time(registry, "start", entry.start), _time(registry, "end", entry.end)
    if end < start:
        raise ValueError("it ends before it starts")
    event = {
        "event.dataset": DATASET,
        "event.action": "downtime_declared",
        "message": entry.description or f"Downtime {entry.id} of {host}",
        "ce.host": host,
        "site.name": entry.site,
        "downtime.registry": registry.name,
        "downtime.id": entry.id,
        "downtime.start": iso(start),
        "downtime.end": iso(end),
        "downtime.scheduled": {"SCHEDULED": True, "UNSCHEDULED": False}.get(entry.classification.upper()),
        "downtime.severity": entry.severity.lower(),
    }
    return Record(offset, 0, f"{registry.name} {entry.id} {host}", start, [present(event)]), end


def _time(registry: Registry, which: str, text: str) -> int:
    if not text:
        raise ValueError(f"it has no {which}")
    try:
        return registry.time(text)
    except ValueError as error:
        raise ValueError(f"its {which} is unreadable: {error}") from error


def _spelt_out(entry: DowntimeEntry) -> str:
    return " ".join(f"{name}={value!r}" for name, value in entry._asdict().items() if value)


def _recognise(sample: Sample) -> bool:
    start = _start_of_reply(sample.head, 0)
    if start is None or sample.head.count(b"\n", 0, start) > NEAR_THE_TOP:
        return False
    head = _COMMENTS.sub(b"", sample.head[start:])
    root = _FIRST_TAG.search(head)
    if root and root[1] == b"results":  # many programs use that name, and GOCDB does for all its replies
        return b"<DOWNTIME " in head or _NO_DOWNTIMES.fullmatch(head) is not None
    if root and root[1] == b"ROOT":
        return b"<DOWNTIME " in head
    return root is not None and root[1] == b"Downtimes"


FORMAT = Format(DATASET, (DATASET,), _recognise, ReplyParser, listing=True)
