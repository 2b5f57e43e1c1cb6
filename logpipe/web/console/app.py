"""The console as a web application: its routes, who may use them, and what is said when there is no answer."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from logpipe.answers import Answers
from logpipe.config.tables import Config
from logpipe.enrich.redaction import redact
from logpipe.errors import LogpipeError, StoreUnavailableError, UsageError
from logpipe.stores.base import Store
from logpipe.stores.lucene.tokens import QueryError
from logpipe.web.console import api, views
from logpipe.web.console.access import Token
from logpipe.web.console.processes import in_own_process
from logpipe.web.console.visit import FILTERS, Visit
from logpipe.web.page import static_text

StoreOpener = Callable[[], AbstractContextManager[Store]]

_AT_ONCE = 8
"""Of one view. Further requests for it wait, and those for other views do not."""
_STATIC = {
    "style.css": "text/css",
    "console.css": "text/css",
    "console.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


class TooSlowError(StoreUnavailableError):
    """A request was stopped at the console's time limit."""


class Console:
    """Answers the requests of browsers and scripts. It opens the store only in the process of each request."""

    def __init__(self, config: Config, open_store: StoreOpener) -> None:
        self._config = config
        self._open_store = open_store
        self._token = Token(config.console.token.get_secret_value()) if config.console.token else None
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, _AT_ONCE))

    def application(self) -> Starlette:
        """With no token, only this host's own names are served, or another site could point its name at the console."""
        address = self._config.console.address
        hosts = ["*"] if self._token else ["localhost", "127.0.0.1", "[::1]", address]
        routes = [
            *(Route(f"/{name}", self._page, methods=["GET", "POST"] if self._token else None) for name in views.VIEWS),
            *(Route(f"/api/{name}", self._document) for name in api.COMMANDS),
            *(Route(f"/static/{name}", Response(static_text(name), media_type=kind)) for name, kind in _STATIC.items()),
        ]
        return Starlette(routes=routes, middleware=[Middleware(TrustedHostMiddleware, hosts, www_redirect=False)])

    async def _page(self, request: Request) -> Response:
        name, given = request.scope["path"].removeprefix("/"), request.query_params
        known = (*views.VIEWS[name].parameters, *FILTERS)
        visit = Visit(name, {key: given[key] for key in given if key in known and given[key].strip()})
        if len(visit.params) < len(given.multi_items()):  # so that the address that is passed on holds nothing else
            return RedirectResponse(visit.address, 303)
        if self._token and request.method == "POST" and await self._token.is_posted(request):
            response = RedirectResponse(visit.address, 303)
            self._token.sign_in(request, response)
            return response
        now_ms = time.time_ns() // 10**6
        if self._token and (request.method == "POST" or not self._token.admits(request)):
            form = views.filled("sign-in", visit, now_ms, was_wrong=request.method == "POST")
            return HTMLResponse(form, 401, {"WWW-Authenticate": "Bearer"})
        try:
            return HTMLResponse(await self._answered(request, lambda answers: views.page(answers, visit).encode()))
        except LogpipeError as error:
            column = error.column if isinstance(error, QueryError) else None
            status = _status_of(error)
            return HTMLResponse(views.filled("error", visit, now_ms, error=error, column=column, status=status), status)

    async def _document(self, request: Request) -> Response:
        if self._token and not self._token.admits(request):
            refusal = {"error": "send the console's token in the header Authorization: Bearer TOKEN"}
            return JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})
        command, parameters = request.scope["path"].removeprefix("/api/"), request.query_params.multi_items()
        try:
            body = await self._answered(request, lambda answers: api.document(answers, command, parameters))
        except LogpipeError as error:
            return JSONResponse({"error": redact(str(error))}, _status_of(error))
        return Response(body, media_type="application/json")

    async def _answered(self, request: Request, work: Callable[[Answers], bytes]) -> bytes:
        """The work is given up as soon as nobody waits for it."""
        answer = asyncio.create_task(self._in_time(request.scope["path"], work))
        watch = asyncio.create_task(_departure(request))
        try:
            await asyncio.wait((answer, watch), return_when=asyncio.FIRST_COMPLETED)
            return answer.result() if answer.done() else b""
        finally:
            answer.cancel()
            watch.cancel()

    async def _in_time(self, path: str, work: Callable[[Answers], bytes]) -> bytes:
        def on_the_store() -> bytes:
            with self._open_store() as store:
                return work(Answers(store, self._config))

        seconds = self._config.console.timeout
        try:
            async with asyncio.timeout(seconds), self._turns[path]:
                return await in_own_process(on_the_store, seconds)
        except TimeoutError:
            advice = "choose a shorter period or a narrower query, or raise console.timeout"
            raise TooSlowError(f"this took more than {seconds:g} s, and was stopped; {advice}") from None


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _status_of(error: LogpipeError) -> int:
    return 400 if isinstance(error, UsageError) else 504 if isinstance(error, TooSlowError) else 503
