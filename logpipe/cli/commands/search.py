"""The `search` command, and `fields`, which lists what it can search."""

import logging
import time
from contextlib import closing, nullcontext
from typing import Annotated

from typer import Argument, Context, Exit, Option

from logpipe.cli import options
from logpipe.cli.follow import followed, until_stopped
from logpipe.cli.render.terminal import print_csv, print_json, print_table
from logpipe.errors import UsageError

log = logging.getLogger(__name__)

_EXCLUDED = {
    "--count": ("prints one number", ("--by", "--follow", "--fields", "--limit", "--csv")),
    "--by": ("counts the events that are stored", ("--follow", "--fields")),
    "--follow": ("has no end", ("--until",)),
}


def search(
    context: Context,
    settings: options.StoreFlags,
    query: Annotated[list[str] | None, Argument(metavar="QUERY", help="Lucene syntax. Default: everything.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    limit: Annotated[int | None, Option(min=0, metavar="N", help="Print this many; 0 is all. Default: 50.")] = None,
    count: Annotated[bool, Option("--count", help="Print only how many match.")] = False,
    by: Annotated[str | None, Option(metavar="FIELD", help="Count the matches for each value of this field.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Print new matches as they are stored.")] = False,
    fields: Annotated[str | None, Option(metavar="A,B", help="Print only these fields.")] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
) -> None:
    """Find events, newest first. Times are UTC."""
    with until_stopped() if follow else nullcontext():
        from logpipe.analysis.following import Arrivals
        from logpipe.analysis.search import NEWEST, Search, checked_fields, checked_grouping, query_of
        from logpipe.cli.render import search as search_output
        from logpipe.stores.lucene.moments import window_of

        _refuse_contradictions(context)
        names = None if fields is None else checked_fields("--fields", fields)
        by = None if by is None else checked_grouping(by)
        now_ms = time.time_ns() // 10**6
        wanted = query_of(" ".join(query or ()), window_of(since, until, now_ms), now_ms)
        with options.open_store(settings.load()) as store:
            if follow:
                newest = 0 if limit is None and not since else limit or None
                search_output.print_hits(followed(Arrivals(store, wanted, site), newest), names, as_json, as_csv)
            elif count:
                print(store.count(Search(store, wanted, site).query))
            elif by:
                most = NEWEST if limit is None and not (as_json or as_csv) else limit or None
                groups = Search(store, wanted, site).groups(by, most)
                search_output.print_groups(groups, by, as_json, as_csv)
                if not (groups.total or groups.without_value):
                    log.info("no events match")
            else:
                most = NEWEST if limit is None else limit or None
                with closing(Search(store, wanted, site).hits(most)) as hits:
                    shown = search_output.print_hits(hits, names, as_json, as_csv)
                if shown == 0:
                    log.info("no events match")
                elif shown and shown == most:
                    log.info("these are the newest %s; --limit 0 prints all, and --count counts them", most)


def fields(
    words: Annotated[
        list[str] | None, Argument(metavar="WORD", help="Only fields with this in their name, type or meaning.")
    ] = None,
    config_file: options.ConfigFile = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
) -> None:
    """List the fields that can be searched, with their types and meanings. Exits 1 if none fits."""
    from logpipe.config.values import did_you_mean
    from logpipe.schema import FIELDS

    options.StoreFlags(config_file).load()
    wanted = [word.lower() for word in words or ()]
    found = [
        field
        for name, field in sorted(FIELDS.items())
        if all(word in f"{name} {field.type} {field.description}".lower() for word in wanted)
    ]
    rows = [(each.name, each.type + " list" * each.many, each.description) for each in found]
    if as_json:
        listed = [{"name": f.name, "type": f.type, "list": f.many, "description": f.description} for f in found]
        print_json({"fields": listed}, indent=True)
    elif as_csv:
        print_csv(("name", "type", "description"), rows)
    elif rows:
        print_table(("Field", "Type", "Meaning"), rows)
    if not found:
        log.error("no field mentions %s%s", " ".join(wanted), did_you_mean(wanted[0], FIELDS))
    raise Exit(int(not found))


def _refuse_contradictions(context: Context) -> None:
    values = {each.opts[0]: context.params[each.name or ""] for each in context.command.params}
    given = {flag for flag, value in values.items() if value is not None and value is not False}
    for flag, (reason, others) in _EXCLUDED.items():
        if flag in given and (clashing := [other for other in others if other in given]):
            raise UsageError(f"{flag} {reason}, so it cannot go with {' or '.join(clashing)}")
