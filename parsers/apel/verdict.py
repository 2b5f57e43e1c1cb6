"""What APEL makes of one line.

Its parsers are stricter than logpipe's in some ways and more lenient in others. So each format reads a line a second
time, byte for byte as APEL does, and this module turns that reading into the `apel.*` fields of the event.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..base import Fields, Record, unparsed
from ..times import END_MS, iso
from . import rules

T = TypeVar("T")

_YEAR_1 = -62_135_596_800


class DroppedLineError(Exception):
    """APEL's parser does not take the line."""

    def __init__(self, detail: str, problem: str = "batch_rejected") -> None:
        self.detail, self.problem = detail, problem


class EventRow(NamedTuple):
    """What APEL's parser hands to its database for a batch line. Times are seconds since 1970, and sizes KiB."""

    job: str
    user: str
    wall: int
    cpu: int
    start: int | None
    end: int | None
    resident: int
    virtual: int
    cores: int | None
    """None if they are unreadable, which costs the line only with `parallel = true`."""
    nodes: int = 0
    group: str = ""
    queue: str = "-"


def read(what: str, convert: Callable[[str], T], text: str) -> T:
    """Convert one value, and drop the line if APEL could not."""
    try:
        return convert(text)
    except (ValueError, OverflowError):
        raise DroppedLineError(f"APEL cannot read the {what}") from None


def clock_seconds(text: str) -> int:
    """APEL takes `[D-]H:M:S` and `[D-]M:S.f`, but neither `M:S` nor `H:M:S.f`."""
    days, clock = text.split("-") if "-" in text else ("0", text)
    hours, minutes, seconds = f"0:{clock}".split(":") if "." in clock else clock.split(":")
    whole = round(float(seconds)) if "." in clock else int(seconds)
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + whole


def mark(event: Fields, problem: str, detail: str = "") -> None:
    event["apel.problem"] = problem
    if detail:
        event["apel.detail"] = detail
    if problem in rules.REACH:
        event["apel.reach"] = rules.REACH[problem]


def too_long(what: str, value: str, most: int) -> str:
    """Why the database refuses this value, if it does. It drops surplus spaces without a word."""
    length = len(value.rstrip(" "))
    return f"the {what} has {length} characters, and APEL takes {most}" if length > most else ""


def refusal(row: EventRow) -> tuple[str, str] | None:
    """The problem and its detail, if APEL's database refuses a value of the row."""
    if len(row.job) > rules.LONGEST_ID and (detail := too_long("job id", row.job, rules.LONGEST_ID)):
        return "job_id_too_long", detail
    if max(len(row.user), len(row.group), len(row.queue)) > rules.LONGEST_ACCOUNT:
        detail = too_long("user name", row.user, rules.LONGEST_ACCOUNT)
        detail = detail or too_long("group name", row.group, rules.LONGEST_ACCOUNT)
        if detail := detail or too_long("queue name", row.queue, rules.LONGEST_QUEUE):
            return "value_refused", detail
    if row.queue.lower() in rules.NULLS:
        return "value_refused", f"the queue is named {row.queue}, which APEL takes for no name"
    numbers = row.wall, row.cpu, row.cores or 0, row.nodes
    if not -rules.INT_LIMIT <= min(numbers) <= max(numbers) < rules.INT_LIMIT:
        return "value_refused", f"a duration or count is beyond APEL's limit of {rules.INT_LIMIT - 1:,}"
    if max(abs(row.resident), abs(row.virtual)) >= rules.BIGINT_LIMIT:
        return "value_refused", "a memory size is beyond APEL's 64 bits"
    return None


def add_if_usual(event: Fields, seconds: float, wall: int, cpu: int) -> None:
    """Spare a line in the usual form its second reading, which would double its cost, if its values are usual too.

    `seconds` is how long before its end the job began, and the durations are as APEL stores them.
    """
    get = event.get
    job, queue = get("job.id", ""), get("job.queue", "-")
    if (
        0 <= seconds < rules.LATEST_END
        and 0 <= wall < rules.INT_LIMIT
        and 0 <= cpu < rules.INT_LIMIT
        and 0 <= get("job.cores", 0) < rules.INT_LIMIT
        and len(job) <= rules.LONGEST_ID
        and max(len(get("user.name", "")), len(get("group.name", "")), len(queue)) <= rules.LONGEST_ACCOUNT
        and queue.lower() not in rules.NULLS
        and job.lower() not in rules.NULLS
    ):
        event["apel.scaled_wall_seconds"], event["apel.scaled_cpu_seconds"] = wall, cpu


def add_row(event: Fields, row: EventRow) -> None:
    """Note what APEL stores, where the event's own fields do not say it, and what that leads to."""
    start, end = row.start or 0, row.end or 0
    if not (_YEAR_1 <= start < END_MS // 1000 and _YEAR_1 <= end < END_MS // 1000):
        raise DroppedLineError("a time lies outside the years 1 to 9999")
    event["apel.scaled_wall_seconds"], event["apel.scaled_cpu_seconds"] = _capped(row.wall), _capped(row.cpu)
    if event.get("job.start_time") != (iso(start * 1000) if start > 0 else None):
        event["apel.start_seconds"] = start
    if end <= 0 or event.get("job.end_time") != iso(end * 1000):
        event["apel.time_seconds"] = end
    add_size(event, row)
    if fault := _fault(row, event.get("job.id", "")):
        mark(event, *fault)


def add_size(event: Fields, row: EventRow) -> None:
    if row.cores is not None and row.cores != event.get("job.cores", 0):
        event["apel.processors"] = _capped(row.cores)
    if row.cores is not None and row.nodes != event.get("job.nodes", 0):
        event["apel.nodes"] = _capped(row.nodes)


def _fault(row: EventRow, job_id: str) -> tuple[str, str] | None:
    """The first that APEL meets."""
    if row.cores is None:
        return "cores_unreadable", ""
    if refused := refusal(row):
        return refused
    if row.job != job_id and row.job.rstrip(" ") != job_id.rstrip(" "):
        return "id_garbled", ""
    if min(row.wall, row.cpu, row.resident, row.virtual, row.cores, row.nodes) < 0:
        named = {"wall time": row.wall, "CPU time": row.cpu, "memory size": min(row.resident, row.virtual)}
        what = next((name for name, value in named.items() if value < 0), "number of cores or nodes")
        return "negative_value", f"the {what} is negative"
    if row.start is None or row.job.lower() in rules.NULLS:
        return "value_missing", f"the job has no {'start time' if row.start is None else 'id'}"
    if row.end is not None and row.end < row.start:
        return "end_before_start", f"the job ends {row.start - row.end:,} s before it starts"
    return None


def _capped(number: int) -> int:
    return number if -rules.BIGINT_LIMIT < number < rules.BIGINT_LIMIT else rules.BIGINT_LIMIT - 1


def as_text(raw: bytes) -> str | None:
    """The line as APEL sees it, or None if its bytes crash `apelparser`."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return None


def judged(record: Record | None, dataset: str, place: tuple[int, int, str], verdict: Fields) -> Record | None:
    """Add the verdict to a line's record. `place` is the line's offset, size and text.

    A line that logpipe ignores or cannot read matters all the same if APEL loads it or crashes on it.
    """
    if record is None:
        if not verdict:
            return None
        what = "crashes on" if verdict.get("apel.problem") == "not_utf8" else "loads"
        record = unparsed(*place, f"it is no record, but APEL {what} it")
    event = record.events[0]
    if event["event.dataset"] != dataset and verdict:
        event |= {"apel.dataset": dataset, "apel.reach": rules.OTHER_MONTHS}
    if event["event.dataset"] == dataset or verdict:
        event["apel.rules_version"] = rules.RULES_VERSION
    event |= verdict
    return record


NOT_UTF8: Fields = {}
mark(NOT_UTF8, "not_utf8", "it holds a byte that is not UTF-8")
