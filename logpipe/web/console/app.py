"""The console as a web application: its routes, who may use them, and what is said when there is no answer."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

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
from logpipe.web.console.access import AccessToken
from logpipe.web.console.now import SIDE_TOPICS, Judged, SideTopic
from logpipe.web.console.processes import in_own_process
from logpipe.web.console.visit import FILTERS, Visit
from logpipe.web.page import static_text

T = TypeVar("T")
StoreOpener = Callable[[], AbstractContextManager[Store]]

_AT_ONCE = 8
"""Of one view. Further requests for it wait, and those for other views do not."""
_SIDE_TOPICS_SHARE = 0.5
"""Of the time limit."""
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
        self._token = AccessToken(config.console.token.get_secret_value()) if config.console.token else None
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
            form = views.filled("console/sign-in", visit, now_ms, was_wrong=request.method == "POST")
            return HTMLResponse(form, 401, {"WWW-Authenticate": "Bearer"})
        try:
            page = self._in_time(name, partial(views.page, visit=visit)) if name else self._first_page(visit)
            return HTMLResponse(await _while_awaited(request, page))
        except LogpipeError as error:
            column = error.column if isinstance(error, QueryError) else None
            status = _status_of(error)
            return HTMLResponse(
                views.filled("console/error", visit, now_ms, error=error, column=column, status=status), status
            )

    async def _document(self, request: Request) -> Response:
        if self._token and not self._token.admits(request):
            refusal = {"error": "send the console's token in the header Authorization: Bearer TOKEN"}
            return JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})
        command, parameters = request.scope["path"].removeprefix("/api/"), request.query_params.multi_items()
        try:
            work = partial(api.document, command=command, parameters=parameters)
            body = await _while_awaited(request, self._in_time(f"api/{command}", work))
        except LogpipeError as error:
            return JSONResponse({"error": redact(str(error))}, _status_of(error))
        return Response(body, media_type="application/json")

    async def _first_page(self, visit: Visit) -> str:
        sides = asyncio.gather(*(self._side_topic(visit, each) for each in SIDE_TOPICS))
        try:
            variables = await self._in_time("", partial(views.variables_of, visit=visit))
            return views.first_page(visit, variables, await sides)
        finally:
            sides.cancel()

    async def _side_topic(self, visit: Visit, topic: SideTopic) -> Judged:
        work = partial(views.side_topic, visit=visit, topic=topic)
        try:
            return await self._in_time(topic.title, work, _SIDE_TOPICS_SHARE)
        except LogpipeError as error:
            return topic.unknown(error)

    async def _in_time(self, kind: str, work: Callable[[Answers], T], share: float = 1) -> T:
        def on_the_store() -> T:
            with self._open_store() as store:
                return work(Answers(store, self._config))

        seconds = self._config.console.timeout * share
        try:
            async with asyncio.timeout(seconds), self._turns[kind]:
                return await in_own_process(on_the_store, seconds)
        except TimeoutError:
            advice = "ask for less, keep `logpipe correlate` running, or raise console.timeout"
            raise TooSlowError(f"this took more than {seconds:g} s, and was stopped; {advice}") from None


async def _while_awaited(request: Request, work: Coroutine[Any, Any, T]) -> T | None:
    """The work is given up as soon as nobody waits for it."""
    answer, watch = asyncio.create_task(work), asyncio.create_task(_departure(request))
    try:
        await asyncio.wait((answer, watch), return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else None
    finally:
        answer.cancel()
        watch.cancel()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _status_of(error: LogpipeError) -> int:
    return 400 if isinstance(error, UsageError) else 504 if isinstance(error, TooSlowError) else 503
