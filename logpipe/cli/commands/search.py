"""The `search` command."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Annotated, Any

from typer import Argument, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import as_text, print_csv, print_json, printable, say
from logpipe.errors import UsageError

log = logging.getLogger(__name__)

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
    "message",
)


def search(
    settings: options.StoreFlags,
    query: Annotated[list[str] | None, Argument(metavar="QUERY", help="Lucene syntax. Default: everything.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    limit: Annotated[int, Option(min=0, metavar="N", help="Print this many; 0 is all.")] = 50,
    count: Annotated[bool, Option("--count", help="Print only how many match.")] = False,
    fields: Annotated[str | None, Option(metavar="A,B", help="Print only these fields.")] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
) -> None:
    """Find events, newest first. Times are UTC."""
    from logpipe.analysis.search import Search

    names = _checked_fields(fields) if fields else None
    wanted = options.query_of(" ".join(query or ()), since, until)
    with options.open_store(settings.load()) as store:
        found = Search(store, wanted, site)
        if count:
            print(store.count(found.query))
            return
        with closing(found.hits(limit or None)) as hits:
            if as_json or as_csv:
                _print_data(hits, names, as_csv)
                return
            shown = _print_lines(hits, names)
        if not shown:
            log.info("no events match")
        elif shown == limit:
            log.info("these are the newest %s; --limit 0 prints all, and --count counts them", limit)


def _checked_fields(text: str) -> list[str]:
    from logpipe.config.values import did_you_mean
    from logpipe.schema import FIELDS, field_named

    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if not field_named(name):
            raise UsageError(f"--fields: unknown field {name}{did_you_mean(name, FIELDS)}")
    return names


def _print_data(hits: Iterable[dict[str, Any]], names: Sequence[str] | None, as_csv: bool) -> None:
    if as_csv:
        columns = names or _CSV_FIELDS
        print_csv(columns, ([hit.get(name) for name in columns] for hit in hits))
        return
    for hit in hits:
        print_json({name: hit[name] for name in names if name in hit} if names else hit)


def _print_lines(hits: Iterable[dict[str, Any]], names: Sequence[str] | None) -> int:
    shown = 0
    for hit in hits:
        if names:
            print("\t".join(printable(as_text(hit.get(name))) or "-" for name in names))
        else:
            say(_line(hit))
        shown += 1
    return shown


def _line(hit: dict[str, Any]) -> str:
    text = " ".join(hit.get("message", "").split())
    reason = " ".join(hit.get("hold.reason", "").split())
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
