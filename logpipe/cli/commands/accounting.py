"""`accounting`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import warn_of_gaps
from logpipe.cli.render import nagios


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
    from logpipe.answers import Answers
    from logpipe.cli.render import accounting as accounting_output

    config = settings.load()
    with (
        options.open_store(config) as store,
        Answers(store, config).audit(
            client_cfg=client_cfg,
            parser_cfg=parser_cfg,
            published=published,
            month=month,
            since=since,
            until=until,
            site=site,
            vo=vo,
            finding=finding or (),
        ) as (result, coverage),
    ):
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
