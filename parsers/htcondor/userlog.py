"""Job event logs: a job's own `log` file, and the schedd's EventLog, as text, JSON or XML."""

import re
from collections.abc import Callable
from itertools import islice, pairwise, takewhile

from ..base import Context, Fields, Format, Record, Sample, State, present, unparsed
from ..listing import NEAR_THE_TOP, sampled_lines
from ..times import iso, total_seconds
from .ads import ATTRIBUTE, literal, worker_fields
from .ce import CeByJob, endpoint, grid_fields
from .event_ads import as_text
from .logs import AD_START, STAMP, StampReader, blocks, stray
from .terminal import content_lines, unwrap

DATASET = "htcondor.userlog"

_HEADER = re.compile(
    rf"(?P<code>\d{{3}}) \((?P<cluster>-?\d{{1,10}})\.(?P<proc>-?\d{{1,10}})\.-?\d{{1,10}}\) {STAMP}(?: |$)", re.ASCII
)
_TERMINATOR = "..."

# At rotation the EventLog's first record is written again in place, with a new stamp and new counts.
_FILE_HEADER = re.compile(r"Global JobLog: ctime=([0-9]{1,11})\b(?: id=\S*)?(?: sequence=[0-9]+)?")
_REWRITTEN = re.compile(rb"(?:\xef\xbb\xbf)?008 \([-.\d]+\) ([-/:.\dTZ ]*)(?:Global JobLog:[^\n]*? size=([^\n]*))?")

# In JSON, HTCondor cannot read its own header back, so it makes up a new ctime and id too.
_FILE_HEADER_AD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\{|<c>)\r?\n((?: [^\n]*\n)*? [^\n]*Global JobLog:[^\n]*(?:\n [^\n]*)*)"
)
_FILE_HEADER_TEXT = "Global JobLog"

_XML_PROLOGUE = re.compile(r"<\?xml .*\?>|<!DOCTYPE classads .*>|</?classads>")
_EVENT_ATTRIBUTES = (re.compile(rb'"EventTypeNumber"(?: *: *|><i>)[0-9]'), re.compile(rb'"EventTime"(?: *: *"|><s>)'))

_ALIAS = re.compile(r"[?&]alias=([^&>\s]+)")
_HOLD_CODES = re.compile(r"Code (-?[0-9]{1,18}) Subcode (-?[0-9]{1,18})")
_RETURN_VALUE = re.compile(r"^\(1\) Normal termination \(return value (-?[0-9]{1,18})\)", re.MULTILINE)
_SIGNAL = re.compile(r"^\(0\) Abnormal termination \(signal ([0-9]{1,18})\)", re.MULTILINE)
_DURATION = r"(\d{1,9}) (\d\d):(\d\d):(\d\d)"
_TOTAL_USAGE = re.compile(rf"^Usr {_DURATION}, Sys {_DURATION}\s++-\s++Total Remote Usage", re.MULTILINE | re.ASCII)
_MEMORY_ROW = re.compile(r"^Memory \(MB\) *: *(?:([0-9]{1,12}) +)??([0-9]{1,12}) +[0-9]+$", re.MULTILINE)
"""Its columns are Usage, which can be blank, Request and Allocated."""
_CORES_ROW = re.compile(r"^Cpus *:[ .0-9]{0,60} ([0-9]{1,6})$", re.MULTILINE)
_SLOT_NAME = re.compile(r'^SlotName(?:: | = ")([^\s"]++)', re.MULTILINE)
_SLOT_CORES = re.compile(r"^Cpus = ([0-9]{1,6})$", re.MULTILINE)
_MEMORY_UPDATE = re.compile(r"^([0-9]{1,12}) +- +MemoryUsage of job \(MB\)", re.MULTILINE)


def _host_at(address: str) -> str | None:
    """The alias in `<ip:port?alias=name&...>`, else the IP address."""
    alias = _ALIAS.search(address)
    return alias[1] if alias else endpoint(address.partition("?")[0]).get("ce.host")


def _submit(text: str, body: list[str], time: str) -> Fields:
    host = _host_at(text.partition("host: ")[2])
    return {"job.status": "pending", "job.submit_time": time, "job.submit_host": host}


def _execute(text: str, body: list[str], time: str) -> Fields:
    fields: Fields = {"job.status": "running", "job.start_time": time}
    where = text.partition("host: ")[2]
    if not where.startswith("<"):
        return fields | grid_fields(where)
    host, details = _host_at(where), "\n".join(body)
    slot, cores = _SLOT_NAME.search(details), _SLOT_CORES.search(details)
    fields |= {"job.exec_hosts": [host] if host else None, "job.cores": cores and int(cores[1])}
    return fields | (worker_fields(slot[1]) if slot and not _ALIAS.search(where) else {})


def _ending(details: str) -> Fields:
    if match := _RETURN_VALUE.search(details):
        return {"job.exit_code": int(match[1])}
    return {"job.signal": int(match[1])} if (match := _SIGNAL.search(details)) else {}


def _terminate(text: str, body: list[str], time: str) -> Fields:
    fields: Fields = {"job.end_time": time}
    details = "\n".join(body)
    if ending := _ending(details):
        fields |= ending | {"job.status": "completed" if ending.get("job.exit_code") == 0 else "failed"}
    if match := _CORES_ROW.search(details):
        fields["job.cores"] = int(match[1])
    if match := _TOTAL_USAGE.search(details):
        fields["job.cpu_seconds"] = total_seconds(*match.groups()[:4]) + total_seconds(*match.groups()[4:])
    return fields


def _memory(details: str) -> Fields:
    used, requested = row.groups() if (row := _MEMORY_ROW.search(details)) else (None, None)
    if update := _MEMORY_UPDATE.search(details):
        used = update[1]
    amounts = {"job.memory_max_bytes": used, "job.memory_requested_bytes": requested}
    return {field: int(mebibytes) * 2**20 for field, mebibytes in amounts.items() if mebibytes}


def _reason(pieces: list[str]) -> str | None:
    return unwrap(pieces) if pieces and pieces != ["Reason unspecified"] else None


def exception_text(body: list[str]) -> str:
    """What a shadow exception says, without the counts of bytes that follow."""
    return unwrap(takewhile(lambda line: "  -  " not in line, body))[:4096]


def _abort(text: str, body: list[str], time: str) -> Fields:
    return {"job.status": "removed", "htcondor.reason": _reason(body[:1])}


def _release(text: str, body: list[str], time: str) -> Fields:
    return {"job.status": "pending", "htcondor.reason": _reason(body[:1])}


def _hold(text: str, body: list[str], time: str) -> Fields:
    fields: Fields = {"job.status": "held"}
    for index, line in enumerate(body):
        if codes := _HOLD_CODES.fullmatch(line):
            fields |= {"hold.code": int(codes[1]), "hold.subcode": int(codes[2])}
            return fields | {"hold.reason": _reason(body[:index])}
    return fields | {"hold.reason": _reason(body)}


def _grid(text: str, body: list[str], time: str) -> Fields:
    values = {name: value.strip() for name, _, value in (line.partition(":") for line in body)}
    return grid_fields(values.get("GridResource"), values.get("GridJobId"))


def _ad_information(text: str, body: list[str], time: str) -> Fields:
    """The other attributes repeat the record before, and a hold must not count twice."""
    fields: Fields = {}
    for match in filter(None, map(ATTRIBUTE.match, body)):
        if (name := match[1].lower()) in ("gridresource", "owner") and isinstance(value := literal(match[2]), str):
            fields |= {"user.name": value} if name == "owner" else grid_fields(value)
    return fields


_KINDS: dict[int, tuple[str, Callable[[str, list[str], str], Fields]]] = {
    0: ("submit", _submit),
    1: ("execute", _execute),
    5: ("terminate", _terminate),
    9: ("abort", _abort),
    12: ("hold", _hold),
    13: ("release", _release),
    25: ("resource_up", _grid),
    26: ("resource_down", _grid),
    27: ("grid_submit", _grid),
    28: ("job_ad_info", _ad_information),
}
"""By event code: the action, and what reads the header's text, the body and the record's time."""
_EVICTED = 4
_WITH_MEMORY = (_EVICTED, 5, 6)
SHADOW_EXCEPTION = 7
SAME_FAILURE_MS = 2000
_REMEMBERED_EXCEPTIONS = 100


class UserlogParser:
    """Parses a job event log. A record ends with a line of three dots, or is an ad in JSON or XML."""

    def __init__(self, context: Context, state: State) -> None:
        self._stamps = StampReader(context, state)
        self._ce_by_job = CeByJob(state)
        self._state = state

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        end = 0
        for start, end, header, lines in blocks(data, final, _HEADER, _TERMINATOR):
            if header is None:
                lines = [line for line in lines if not _XML_PROLOGUE.fullmatch(line)]
                records += stray(offset + start, end - start, lines, "it lacks the line 'NNN (job) date time'")
                continue
            try:
                if header.re is AD_START:
                    records.append(self._ad_record(offset + start, end - start, as_text("\n".join(lines))))
                else:
                    records.append(self._record(offset + start, end - start, header, lines))
            except ValueError as error:
                records.append(unparsed(offset + start, end - start, "\n".join(lines), str(error)))
        return records, end

    def _ad_record(self, offset: int, size: int, lines: list[str]) -> Record:
        header = _HEADER.match(lines[0])
        if header is None:
            raise ValueError("its EventTypeNumber, EventTime, Cluster or Proc is not valid")
        record = self._record(offset, size, header, lines)
        if record.key.startswith(_FILE_HEADER_TEXT):  # all else in it changes at rotation, and its id must not
            return Record(offset, size, _FILE_HEADER_TEXT, None, [record.events[0] | {"message": _FILE_HEADER_TEXT}])
        return record

    def _record(self, offset: int, size: int, header: re.Match[str], lines: list[str]) -> Record:
        code = int(header["code"])
        text = lines[0][header.end() :].lstrip()
        event: Fields = {"event.dataset": DATASET, "event.action": "other", "htcondor.event_code": code}
        if code == 8 and (steady := _FILE_HEADER.match(text)):
            return Record(offset, size, steady[0], int(steady[1]) * 1000, [event | {"message": steady[0]}])
        time_ms = self._stamps.time(header)
        body = [line.strip() for line in lines[1:] if line]
        event["message"] = "\n".join([text, *body])
        if code in _KINDS:
            event["event.action"], read = _KINDS[code]
            event |= present(read(text, body, iso(time_ms)))
        if code in _WITH_MEMORY:
            event |= _memory(event["message"])
        if code == _EVICTED:  # a job that is to be tried again is logged so when it ends
            event |= _ending(event["message"])
        cluster, proc = int(header["cluster"]), int(header["proc"])
        if cluster >= 0 and proc >= 0:
            self._explain(f"{cluster}.{proc}", event, body, time_ms)
            self._follow(f"{cluster}.{proc}", event)
        return Record(offset, size, lines[0], time_ms, [event])

    def _explain(self, job: str, event: Fields, body: list[str], time_ms: int) -> None:
        """A hold can say `Reason unspecified`, and leave its cause to the shadow exception just before it."""
        if event["htcondor.event_code"] == SHADOW_EXCEPTION:
            recent = self._state.get("exceptions", [])[1 - _REMEMBERED_EXCEPTIONS :]
            self._state["exceptions"] = [*recent, [job, time_ms, exception_text(body)]]
        elif "exceptions" in self._state:
            recent = [each for each in self._state.pop("exceptions") if abs(time_ms - each[1]) <= SAME_FAILURE_MS]
            if event["event.action"] == "hold" and "hold.reason" not in event:
                event |= present({"hold.reason": {its: error for its, _, error in recent}.get(job)})
            self._state |= present({"exceptions": recent})

    def _follow(self, job: str, event: Fields) -> None:
        event["job.id"] = job
        if event["event.action"] == "submit":
            self._ce_by_job.forget(job)
        self._ce_by_job.complete(event, job)
        if event["event.action"] in ("terminate", "abort"):
            self._ce_by_job.end(job)


def _recognise(sample: Sample) -> bool:
    if any(map(_HEADER.match, islice(content_lines(sample), NEAR_THE_TOP))):
        return True
    if all(attribute.search(sample.head) for attribute in _EVENT_ATTRIBUTES):
        unindented = (line for line in content_lines(sample) if not line.startswith(" "))
        if any(map(AD_START.match, islice(unindented, NEAR_THE_TOP))):
            return True
    # An excerpt may start far inside a long record.
    return any(line == _TERMINATOR and _HEADER.match(after) for line, after in pairwise(sampled_lines(sample)))


def _steady_head(head: bytes) -> bytes:
    steady = bytearray(head)
    if match := _REWRITTEN.match(head) or _FILE_HEADER_AD.match(head):
        for start, end in match.regs[1:]:
            steady[start:end] = b" " * (end - start)
    return bytes(steady)


FORMAT = Format(DATASET, (DATASET,), _recognise, UserlogParser, steady_head=_steady_head)
