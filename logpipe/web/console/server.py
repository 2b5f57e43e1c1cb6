"""Listens, and serves the console until a signal comes."""

import gc
import importlib
import pkgutil
import signal
import socket
from collections.abc import Callable

import uvicorn

import logpipe.analysis
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config, ConsoleConfig
from logpipe.errors import LogpipeError, UsageError
from logpipe.network import file_problem, is_loopback
from logpipe.web.console.app import Console, StoreOpener
from logpipe.web.page import templates

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    ("Content-Security-Policy", _POLICY),
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
]


def serve(config: Config, open_store: StoreOpener, announce: Callable[[str], None]) -> None:
    """`announce` is given the console's URL once it can be opened. No request is logged."""
    settings = config.console
    if not (settings.token or is_loopback(settings.address)):
        raise UsageError(
            f"other hosts could read every log at {settings.address}, so it needs a token of at least 16 characters: "
            "set LOGPIPE_CONSOLE__TOKEN, or token under [console]"
        )
    _prepare(config, open_store)
    server = uvicorn.Config(
        Console(config, open_store).application(),
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        headers=_HEADERS,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.cert_file,
        ssl_keyfile=settings.key_file,
    )
    try:
        server.load()
    except OSError as error:
        raise UsageError(f"cannot use console.cert_file with its key_file: {file_problem(error)}") from None
    with _listening(settings) as listener:
        host = f"[{settings.address}]" if ":" in settings.address else settings.address
        running = uvicorn.Server(server)
        for kind in (signal.SIGTERM, signal.SIGINT):  # uvicorn takes them only once its event loop is built
            signal.signal(kind, running.handle_exit)
        announce(f"{'https' if settings.cert_file else 'http'}://{host}:{listener.getsockname()[1]}/")
        running.run([listener])


def _prepare(config: Config, open_store: StoreOpener) -> None:
    """Do once what the process of each request would do again, and find wrong settings now."""
    with open_store():
        load_rules(config.holds.rules)
    for module in pkgutil.walk_packages(logpipe.analysis.__path__, "logpipe.analysis."):
        importlib.import_module(module.name)
    for name in templates().list_templates():
        templates().get_template(name)
    gc.freeze()


def _listening(settings: ConsoleConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
    try:
        return socket.create_server((settings.address, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise LogpipeError(
            f"cannot listen on {settings.address}, port {settings.port}: {reason}; choose another --port or --address"
        ) from None
