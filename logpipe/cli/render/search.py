"""Prints a search's hits, or their count by the values of a field."""

from collections.abc import Iterable, Sequence

from logpipe.analysis.search import Groups, with_only
from logpipe.cli.render.terminal import as_text, print_csv, print_json, print_table, printable, say
from logpipe.parsers.base import Fields
from logpipe.phrases import counted

_BAR_WIDTH = 30
_CSV_FIELDS = (
    "@timestamp",
    "event.dataset",
    "event.action",
    "site.name",
    "host.name",
    "ce.host",
    "job.id",
    "job.status",
    "user.name",
    "hold.reason",
    "htcondor.reason",
    "message",
)


def print_hits(hits: Iterable[Fields], names: Sequence[str] | None, as_json: bool, as_csv: bool) -> int | None:
    """Return how many lines were printed for a person to read, or None for JSON and CSV."""
    if not (as_json or as_csv):
        return _print_lines(hits, names)
    _print_data(hits, names, as_csv)
    return None


def _print_data(hits: Iterable[Fields], names: Sequence[str] | None, as_csv: bool) -> None:
    if as_csv:
        columns = names or _CSV_FIELDS
        print_csv(columns, ([hit.get(name) for name in columns] for hit in hits))
        return
    for hit in hits:
        print_json(with_only(names, hit))


def _print_lines(hits: Iterable[Fields], names: Sequence[str] | None) -> int:
    shown = 0
    for hit in hits:
        if names:
            print("\t".join(printable(as_text(hit.get(name))) or "-" for name in names))
        else:
            say(_line(hit))
        shown += 1
    return shown


def _line(hit: Fields) -> str:
    text = " ".join(hit.get("message", "").split())
    reason = " ".join((hit.get("hold.reason") or hit.get("htcondor.reason", "")).split())
    where = hit.get("site.name") or hit.get("host.name", "-")
    cells = (
        hit["@timestamp"][:19] + "Z",
        f"{where:<8}",
        f"{hit['event.dataset']:<20}",
        f"{hit.get('event.action', '-'):<14}",
        f"{hit.get('job.id', '-'):<9}",
        text if reason in text else f"{text} ({reason})",
    )
    return "  ".join(cells)


def print_groups(groups: Groups, field: str, as_json: bool, as_csv: bool) -> None:
    if as_json:
        print_json(groups.as_data(), indent=True)
    elif as_csv:
        print_csv(("name", "count"), groups.largest)
    else:
        if groups.largest:
            most = groups.largest[0][1]
            rows = [(count, "#" * -(-_BAR_WIDTH * count // most), as_text(name)) for name, count in groups.largest]
            print_table(("Events", "", field), rows)
        if rest := groups.total - len(groups.largest):
            say(f"And {counted(rest, 'more value')}; --limit 0 prints all.")
        if groups.without_value:
            say(f"No {field} in {counted(groups.without_value, 'event')}.")
