"""The `serve` command."""

import logging
from functools import partial
from typing import Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.follow import until_stopped

log = logging.getLogger(__name__)


def serve(
    settings: options.StoreFlags,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8380. With 0, any that is free.")] = None,
    address: Annotated[str | None, Option(metavar="HOST", help="Default: 127.0.0.1. Any other needs a token.")] = None,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Stop a request that takes longer. Default: 30s.")
    ] = None,
    client_cfg: options.ClientCfg = None,
    parser_cfg: options.ParserCfg = None,
) -> None:
    """Serve a live, read-only console for a browser, and print its URL. Times are UTC."""
    with until_stopped():
        from logpipe.analysis.accounting.sites import with_apel_flags
        from logpipe.config.loading import with_flags
        from logpipe.web.console import server

        config = with_apel_flags(settings.load(), client_cfg, parser_cfg)
        console = with_flags(config.console, {"port": port, "address": address, "timeout": timeout})
        config = config.model_copy(update={"console": console})
        server.serve(config, partial(options.open_store, config), _announce)


def _announce(url: str) -> None:
    print(url, flush=True)
    log.info("open that address in a browser; Ctrl-C ends the console")
