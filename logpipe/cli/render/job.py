"""What `job` shows."""

from collections.abc import Iterator, Sequence

from logpipe.analysis.holds.actions import in_words
from logpipe.analysis.jobs.timeline import ROUTINE
from logpipe.analysis.outages.report import declared_in_words
from logpipe.cli.render.terminal import say_lines, wrapped
from logpipe.parsers.base import Fields
from logpipe.phrases import SYSTEMS, counted, shortened

_LONGEST_TEXT = 300
_FACTS = {"user": "user", "queue": "queue", "ce": "CE", "site": "site"}


def print_jobs(stories: Sequence[Fields], total: int) -> None:
    blocks = [list(_lines(story)) for story in stories]
    if total > len(stories):
        blocks.append([f"And {total - len(stories):,} more; --limit 0 shows all."])
    if (hosts := len({story["host"] for story in stories})) > 1:
        blocks.append([f"This id occurs on {hosts:,} hosts; --host picks one."])
    say_lines(*blocks)


def _lines(story: Fields) -> Iterator[str]:
    yield from wrapped("", _heading(story))
    if facts := [f"{label} {story[key]}" for key, label in _FACTS.items() if story[key]]:
        yield from wrapped("  ", ", ".join(facts))
    if story["origin"]:
        yield from wrapped("  ", f"It came from {_heading(story['origin'])}")
    for number, later in enumerate(story["onward"], 1):
        yield from wrapped(f"  [{number}] ", f"It went on as {_heading(later)}")
    for incident in story["incidents"]:
        yield from wrapped("  Incident: ", _incident(incident))
    if story["advice"]:
        yield from wrapped("  Action: ", f"{in_words(story['action'])}. {story['advice']}")
    day = None
    width = max(len(step["dataset"]) for step in story["timeline"])
    for step in story["timeline"]:
        if step["time"][:10] != day:
            day = step["time"][:10]
            yield f"  {day} (UTC)"
        part = f"[{step['part']}] " if step["part"] else "    " if story["onward"] else ""
        yield from wrapped(f"  {step['time'][11:19]}  {part}{step['dataset']:<{width}}  ", _text(step))


def _heading(job: Fields) -> str:
    status = f", last seen {job['status']}" if job["status"] else ""
    return f"{SYSTEMS[job['system']]}{'-CE' if job['ce_queue'] else ''} job {job['job_id']} of {job['host']}{status}"


def _text(step: Fields) -> str:
    text = shortened(step["text"], _LONGEST_TEXT)
    if step["count"] == 1:
        return text
    until = _time_after(step["time"], step["last_time"], 19)
    if step["action"] == ROUTINE:
        return f"{counted(step['count'], 'routine line')} until {until}"
    return f"{text} ({step['count']:,} times, until {until})"


def _incident(incident: Fields) -> str:
    start, end = incident["start"], incident["end"]
    span = f"{_time_after('', start, 16)} " + (f"to {_time_after(start, end, 16)}" if end else "and still open")
    subject = f"{'CE' if incident['scope'] == 'ce' else 'submit host'} {incident['subject']}"
    return f"{subject} failed from {span}, {declared_in_words(incident['declared'])} [{incident['id']}]"


def _time_after(earlier: str, time: str, length: int) -> str:
    """Without its date, if that is the same."""
    return time[11:length] if time[:10] == earlier[:10] else time[:length].replace("T", " ")
