"""Writes a URL's reply to standard output, or to standard error why it cannot.

It runs as a process of its own, which can be ended like any command. No socket's timeout ends a reply that trickles.
"""

import json
import os
import sys
from pathlib import Path
from typing import IO
from urllib.parse import SplitResult, unquote, urljoin

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from logpipe.enrich.redaction import redact
from logpipe.errors import InputError, LogpipeError, UsageError
from logpipe.network import Route, first_cause, http_url, tls_context

_MAX_REDIRECTS = 10
_HEADERS = {"User-Agent": "logpipe", "Cache-Control": "no-cache"}  # a proxy's old copy would pass for the newest


def download(address: str, ca_file: str | None, allowed: list[str], timeout: float, output: IO[bytes]) -> None:
    try:
        tls = tls_context(Path(ca_file) if ca_file else None)
    except UsageError as error:
        raise InputError(f"cannot use ca_file {ca_file}: {error}") from None
    url, has_secret = http_url(address), False
    for _ in range(_MAX_REDIRECTS + 1):
        # Once there is one, a redirect can pass it on under any name.
        has_secret |= any(redact(text) != text for text in (url.geturl(), unquote(url.geturl())))
        route = Route(url, tls)
        route.check_credentials(has_secret, allowed, "the input's allow_credentials_over_http")
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            with route.urlopen(
                "GET", target, headers=_HEADERS, retries=False, timeout=timeout, preload_content=False
            ) as reply:
                if not (location := reply.get_redirect_location()):
                    return _copy(reply, route, output)
        except HTTPError as error:
            raise InputError(f"cannot fetch it{route.through}: {first_cause(error)}") from None
        url = _redirected(url, location)
    raise InputError(f"the server still redirects after {_MAX_REDIRECTS} redirects")


def _copy(reply: BaseHTTPResponse, route: Route, output: IO[bytes]) -> None:
    if reply.status not in (200, 203):
        raise InputError(f"the server answered {reply.status} {reply.reason}{route.through}")
    output.writelines(reply.stream(decode_content=False))  # an archive is unpacked later, within max_expansion
    output.flush()


def _redirected(url: SplitResult, location: str) -> SplitResult:
    """Messages never quote the location, since a bad one may hold a secret anywhere."""
    try:
        following = http_url(urljoin(url.geturl(), location))
    except ValueError:
        raise InputError("the server redirects to something that is no http or https URL") from None
    if "@" in following.netloc:
        raise InputError("the server redirects to a URL with a user name or password")
    return following


if __name__ == "__main__":
    try:
        # A variable, since other users can see a command line.
        download(**json.loads(os.environ["LOGPIPE_DOWNLOAD"]), output=sys.stdout.buffer)
    except LogpipeError as error:
        sys.exit(str(error))
    except Exception as error:
        sys.exit(f"cannot fetch it: {type(error).__name__}: {error}")
