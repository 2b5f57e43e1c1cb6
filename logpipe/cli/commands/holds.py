"""The `holds` command."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from logpipe.cli import options
from logpipe.cli.coverage import warn, warn_of_gaps
from logpipe.errors import UsageError

log = logging.getLogger(__name__)

_SHOWN_CAUSES = 10
_FILE_FLAGS = {"dataset": "--format", "timezone": "--timezone", "year": "--year", "host": "--host"}

_Dimension = Literal["site", "ce", "node", "user", "category", "submit-host"]
_Action = Literal["release", "wait", "fix_first", "remove", "unknown"]


def _only(text: str, metavar: str = "NAME") -> Any:
    return Option(metavar=metavar, help=f"Only {text}.")


def holds(
    context: Context,
    settings: options.StoreFlags,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", readable=False, help="Read these, and no store. - is standard input."),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    site: Annotated[str | None, _only("jobs for this site. With files: the site that they come from")] = None,
    ce: Annotated[str | None, _only("jobs for this CE", "HOST")] = None,
    submit_host: Annotated[str | None, _only("jobs of this submit host", "HOST")] = None,
    user: Annotated[str | None, _only("jobs of this owner")] = None,
    category: Annotated[str | None, _only("causes of this category, such as memory")] = None,
    cluster: Annotated[str | None, _only("this cause: its id, the start of that, or its name", "ID")] = None,
    incident: Annotated[str | None, _only("holds that this incident caused: its id, or the start of it", "ID")] = None,
    action: Annotated[_Action | None, Option(help="Only jobs that are still held, and have this action.")] = None,
    new: Annotated[bool, Option("--new", help="Only causes that held no job before --since.")] = False,
    active: Annotated[bool, Option("--active", help="Only jobs that are still held, since whenever.")] = False,
    ids: Annotated[bool, Option("--ids", help="Print condor_release commands for the jobs that it may help.")] = False,
    everything: Annotated[bool, Option("--all", help="With --ids: release them whatever their action is.")] = False,
    by: Annotated[_Dimension | None, Option(help="Rank these, and not causes.")] = None,
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="Rank this many; 0 is all. Default: 10, or all in JSON and CSV.")
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    dataset: options.Dataset = None,
    timezone: options.Timezone = None,
    year: options.Year = None,
    host: options.Host = None,
) -> None:
    """Rank the causes of HTCondor holds: what is wrong, where, since when, and what to do. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.causes.catalogue import Causes
    from logpipe.causes.rules import load_rules
    from logpipe.cli.render import holds as holds_output

    _check_flags(context)
    config = settings.load()
    with ExitStack() as stack:
        if files:
            from logpipe.cli.temporary_store import temporary_store

            # With no catalogue, the ids do not depend on the order of the files.
            causes = Causes(load_rules(config.holds.rules))
            flags = {"format": dataset, "timezone": timezone, "year": year, "site": site, "host": host}
            store, is_complete = stack.enter_context(temporary_store(config, files, flags))
            answers = Answers(store, config)
            answers.causes = causes
        else:
            answers, is_complete = Answers(stack.enter_context(options.open_store(config)), config), True
        report, (_, coverage, warnings) = answers.chosen_holds(
            since=since,
            until=until,
            site=None if files else site,
            ce=ce,
            submit_host=submit_host,
            user=user,
            category=category,
            cluster=cluster,
            incident=incident,
            action=action,
            new=new,
            active=active or ids,
        )
        if not is_complete:
            coverage = coverage.lacking("some of the files could not be read")
        if report.holds or ids or as_json or as_csv:
            warn_of_gaps(coverage)
        warn(warnings)
        if ids:
            holds_output.print_releases(report.releases(everything), coverage, as_json, as_csv)
        elif is_complete or report.holds or as_json:
            shown = _SHOWN_CAUSES if limit is None and not (as_json or as_csv) else limit or None
            holds_output.print_report(report.document(by, shown), coverage, as_json, as_csv)
        else:
            log.warning("holds reads event logs and the output of condor_q; with -af, add a header with -af:jh")
    raise Exit(int(not is_complete))


def _check_flags(context: Context) -> None:
    given = context.params
    if given["ids"] and (given["by"] or given["limit"]):
        raise UsageError("--ids lists every job that the other flags choose, so leave out --by and --limit")
    if given["everything"] and not given["ids"]:
        raise UsageError("--all goes with --ids; --limit 0 shows all causes")
    for name, flag in _FILE_FLAGS.items():
        if not given["files"] and options.is_typed(context, name):
            hint = "; --submit-host chooses among stored holds" if name == "host" else ""
            raise UsageError(f"{flag} says how to read a FILE, and none is given{hint}")
    if given["files"] and options.is_typed(context, "es"):
        log.warning("--es is not used, since a FILE is read without a store")
    if given["new"] and not given["since"]:
        log.warning("with no --since, every cause is new; try --new --since 24h")
    elif given["since"] and (given["active"] or given["ids"] or given["action"]) and not given["new"]:
        log.warning("jobs that are still held are shown even if their hold began before --since")
