"""The `setup` command, which installs the templates on the search server and the dashboards in Kibana."""

import logging
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import print_json, say, say_lines
from logpipe.errors import StoreError, UsageError
from logpipe.phrases import counted

if TYPE_CHECKING:
    from logpipe.config.tables import Config
    from logpipe.dashboards.importer import ImportResult

log = logging.getLogger(__name__)


def setup(
    settings: options.StoreFlags,
    only_print: Annotated[
        bool, Option("--print", help="Print the templates and roles for an administrator, and contact no server.")
    ] = False,
    kibana: Annotated[
        str | None, Option(metavar="URL", help="Also import the dashboards into Kibana or OpenSearch Dashboards.")
    ] = None,
    space: Annotated[str | None, Option(metavar="NAME", help="The id of the Kibana space to import into.")] = None,
    tenant: Annotated[
        str | None, Option(metavar="NAME", help="The OpenSearch Dashboards tenant to import into.")
    ] = None,
) -> None:
    """Install the index templates and the dashboards, and add new fields to existing indices. Can be repeated."""
    config = settings.load()
    if kibana is not None and only_print:
        raise UsageError("give --print or --kibana, not both")
    if kibana is not None:
        _with_dashboards(config, kibana, space, tenant)
    elif (space, tenant) != (None, None):
        raise UsageError("--space and --tenant need --kibana")
    elif only_print:
        from logpipe.stores.elastic.roles import setup_script

        print_json(setup_script(config.index_prefix), indent=True)
    else:
        _set_up_store(config)


def _set_up_store(config: "Config") -> None:
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.destination import make_writable, open_store

    directory = DataDir(config)
    with closing(open_store(config)) as store:
        make_writable(directory, store)
        say_lines(store.setup())


def _with_dashboards(config: "Config", url: str, space: str | None, tenant: str | None) -> None:
    from logpipe.dashboards.client import KibanaClient
    from logpipe.dashboards.importer import Place, import_dashboards
    from logpipe.stores.elastic.names import checked_prefix

    prefix, place = checked_prefix(config.index_prefix), Place(space, tenant)
    with closing(KibanaClient(url, config.elasticsearch)) as client:
        templates_are_fine = _try_templates(config)
        result = import_dashboards(client, prefix, place)
    _report(result)
    raise Exit(int(bool(result.failures) or not templates_are_fine))


def _try_templates(config: "Config") -> bool:
    """Many may use Kibana who may not change templates, so a refusal does not stop the import."""
    from logpipe.pipeline.datadir import DataDir

    if not DataDir(config).uses_server:
        log.warning(
            "no search server is set (--es), so no templates are installed; Kibana cannot show the embedded store"
        )
        return True
    try:
        _set_up_store(config)
    except StoreError as error:
        log.error("%s", error)
        return False
    return True


def _report(result: "ImportResult") -> None:
    for failure in result.failures:
        log.error("not imported: %s", failure)
    if result.failures:
        errors = counted(len(result.failures), "error")
        log.error("%s reported %s, and may have stored none of the %d objects", result.server, errors, result.objects)
    else:
        say(f"dashboards: imported {result.objects} objects into {result.server}")
        say(f"start at {result.link}")
