"""`accounting`."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import coverage_now, warn_of_gaps
from logpipe.cli.render import nagios
from logpipe.errors import UsageError

if TYPE_CHECKING:
    from logpipe.analysis.accounting.sites import Site
    from logpipe.stores.window import Window

_MONTH = re.compile(r"(19[7-9][0-9]|2[0-9]{3})[-./]?(0?[1-9]|1[0-2])")
_EVERY_FINDING = "all"


def accounting(
    settings: options.StoreFlags,
    client_cfg: options.ClientCfg = None,
    parser_cfg: options.ParserCfg = None,
    published: Annotated[
        Path | None, Option(metavar="DIR", readable=False, help="Compare APEL's outgoing messages in this folder.")
    ] = None,
    month: Annotated[
        str | None, Option(metavar="YYYY-MM", help="Only jobs that ended in this UTC month; also this or last.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    vo: Annotated[str | None, Option(metavar="NAME", help="Only jobs of this VO.")] = None,
    finding: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this finding, with all its jobs. Can be repeated, or all.")
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Show what APEL will publish, and name each job that it will lose or miscount. Times are UTC."""
    from logpipe.analysis.accounting.checking import AuditScope, audit
    from logpipe.analysis.accounting.sites import configured_sites
    from logpipe.analysis.coverage.gaps import ACCOUNTING
    from logpipe.cli.render import accounting as accounting_output

    now = int(time.time())
    if month is not None and (since or until):
        raise UsageError("give --month, or --since and --until, not both")
    window = options.window_of(since, until) if month is None else _window_of(month, now)
    names = _finding_names(finding or [])
    config = settings.load()
    sites = configured_sites(options.with_apel_flags(config, client_cfg, parser_cfg, site).accounting)
    if client_cfg or parser_cfg:
        sites, site = sites[:1], sites[0].name
    if published:
        _site_for_messages(sites, site, published).published = [published]
    with options.open_store(config) as store:
        sources = coverage_now(store, config, ACCOUNTING, window, site)
        with audit(store, sites, AuditScope(now, window, site, vo, names)) as result:
            coverage = sources.lacking(*result.gaps)
            if check:
                accounting_output.finish_check(result, coverage)
            warn_of_gaps(coverage)
            accounting_output.warn(result, as_text=not (as_json or as_csv))
            if as_json:
                accounting_output.print_document(result, coverage)
            elif as_csv:
                (accounting_output.print_cases if finding else accounting_output.print_totals)(result)
            else:
                accounting_output.print_report(result, coverage, every_job=bool(finding))


def _site_for_messages(sites: list["Site"], name: str | None, folder: Path) -> "Site":
    from logpipe.analysis.accounting.messages import site_of_messages
    from logpipe.analysis.accounting.sites import Site

    chosen = [site for site in sites if name is None or name.lower() in site.names]
    if len(chosen) > 1:
        raise UsageError("--published is for one site: give --site, or set published in each [[accounting]] table")
    if not chosen:
        sites.append(Site(name or site_of_messages(folder)))
    return (chosen or sites)[-1]


def _window_of(month: str, now: int) -> "Window":
    from logpipe.analysis.accounting import periods

    this = periods.month_at(now)
    if named := {"this": this, "last": periods.month_at(periods.start_of(this) - 1)}.get(month.lower()):
        return periods.window_of(named)
    if match := _MONTH.fullmatch(month.strip()):
        return periods.window_of((int(match[1]), int(match[2])))
    raise UsageError(f"--month: {month!r} is not a month such as 2026-03, this or last")


def _finding_names(given: list[str]) -> tuple[str, ...]:
    from logpipe.analysis.accounting.kinds import KINDS
    from logpipe.config.values import did_you_mean

    names = [name.strip().lower().replace("-", "_") for each in given for name in each.split(",")]
    for name in names:
        if name not in KINDS and name != _EVERY_FINDING:
            hint = did_you_mean(name, KINDS) or f"; there are {', '.join(KINDS)}"
            raise UsageError(f"--finding: none is named {name!r}{hint}")
    return () if _EVERY_FINDING in names else tuple(names)
