"""The rules of every connection: whose certificates count, which proxy is used, and who may see credentials."""

import base64
import ipaddress
import re
import ssl
from collections.abc import Collection, Mapping
from http.client import BadStatusLine, IncompleteRead
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import getproxies_environment

from urllib3 import BaseHTTPResponse, PoolManager, ProxyManager

from logpipe.errors import UsageError

DEFAULT_PORTS = {"http": 80, "https": 443}

_CERTIFICATE_SUFFIX = re.compile(r"\.(?:pem|crt|[0-9]+)", re.IGNORECASE)


class Route:
    """Connections to the host and port of one URL: direct, or through the proxy that the environment names."""

    def __init__(self, url: SplitResult, tls: ssl.SSLContext | None, **pool_options: Any) -> None:
        self._url = url
        self._origin = f"{url.scheme}://{_address(url)}"
        self._proxy = proxy = _proxy_for(url)
        self.through = f" through the proxy {_address(proxy)}" if proxy else ""
        """For messages."""
        if tls:
            pool_options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}
        if proxy:
            proxy_url = f"{proxy.scheme}://{_address(proxy)}"
            self._pools: PoolManager = ProxyManager(
                proxy_url, proxy_headers=_login(proxy), proxy_ssl_context=tls, **pool_options
            )
        else:
            self._pools = PoolManager(**pool_options)

    def check_credentials(self, are_sent: bool, allowed: Collection[str], key: str) -> None:
        """Raise unless each host that would get credentials unencrypted is this one, or is `allowed` by setting `key`.

        `are_sent` says whether the requests carry any. A proxy sees those of a plain request, and its own.
        """
        in_the_clear = are_sent and self._url.scheme == "http"
        receivers = [(self._url, "use https://")] if in_the_clear else []
        if self._proxy and self._proxy.scheme == "http" and (in_the_clear or self._proxy.username):
            receivers.append((self._proxy, f"to go around this proxy, add {_host(self._url)} to no_proxy"))
        for url, advice in receivers:
            if not may_see_credentials(host := _host(url), allowed):
                raise UsageError(
                    f"credentials are not sent to {host} over http://, since anyone on the way could read them; "
                    f"{advice}, or else add {host} to {key}"
                )

    def urlopen(self, method: str, target: str, headers: Mapping[str, str], **options: Any) -> BaseHTTPResponse:
        """As on a pool of urllib3. It follows no redirect."""
        # For a proxy, urllib3 adds an `Accept` unless there is one in that spelling, and Elasticsearch refuses two.
        spelt = {name.title(): value for name, value in headers.items()}
        return self._pools.urlopen(method, self._origin + target, headers=spelt, redirect=False, **options)

    def close(self) -> None:
        self._pools.clear()


def may_see_credentials(host: str, allowed: Collection[str]) -> bool:
    """Whether they may go to this host unencrypted."""
    return is_loopback(host := _normalised(host)) or host in map(_normalised, allowed)


def http_url(text: str) -> SplitResult:
    """Raises ValueError unless it has a scheme, a host and a port to which one can connect."""
    url = urlsplit(text)
    if url.scheme not in DEFAULT_PORTS or not url.hostname or url.port == 0:
        raise ValueError("no http or https URL")
    url.hostname.encode("idna")  # Refuses an empty or overlong label.
    return url


def tls_context(authorities: Path | None) -> ssl.SSLContext:
    """Trusts the certificates in a file or a folder, or else the system's. Raises UsageError with only the reason."""
    try:
        if authorities and authorities.is_dir():
            context = ssl.create_default_context(capath=authorities)  # finds hashed names that come later, too
            _load_folder(context, authorities)
        else:
            context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise UsageError(file_problem(error)) from None
    # Python 3.13 adds rules of form, such as that an authority states its key usage, which Elasticsearch's long did
    # not. Signatures, dates, host names and an authority's right to sign are verified without them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def file_problem(error: OSError) -> str:
    return "not usable as PEM" if isinstance(error, ssl.SSLError) else str(error.strerror)


def first_cause(error: BaseException) -> str:
    """The system's own words, from under the libraries' layers of wrapping."""
    while inner := error.__cause__ or next((part for part in error.args if isinstance(part, BaseException)), None):
        error = inner
    if isinstance(error, IncompleteRead):
        return "the reply was cut short"
    if type(error) is BadStatusLine:
        return "the reply is not HTTP"
    return str(getattr(error, "strerror", None) or error)


def _load_folder(context: ssl.SSLContext, folder: Path) -> None:
    """A key or a dead link among the certificates does no harm."""
    files = [path for path in folder.iterdir() if _CERTIFICATE_SUFFIX.fullmatch(path.suffix) and path.is_file()]
    for file in {path.resolve() for path in files}:  # IGTF has two hashed links to each
        try:
            context.load_verify_locations(file)
        except OSError:
            continue
    if not context.cert_store_stats()["x509"]:
        raise UsageError("the folder has no readable PEM certificate named *.pem, *.crt or by its hash")


def _proxy_for(url: SplitResult) -> SplitResult | None:
    variables = getproxies_environment()
    text = variables.get(url.scheme, "").strip()
    exceptions = variables.get("no", "").replace(",", " ").split()
    if not text or is_loopback(_host(url)) or any(_covers(entry, url) for entry in exceptions):
        return None
    try:
        proxy = http_url(text if "://" in text else f"http://{text}")
    except ValueError:
        proxy = None
    # The message does not quote it, since a mistyped one may hold a password anywhere.
    if not proxy or "@" in proxy.path + proxy.query + proxy.fragment or not re.fullmatch(r"[\w.:-]+", _host(proxy)):
        raise UsageError(
            f"the variable {url.scheme}_proxy is no HTTP proxy's URL; write it as http://HOST:PORT, "
            "with special characters in a user name or password percent-encoded"
        )
    return proxy


def _covers(entry: str, url: SplitResult) -> bool:
    """An entry of no_proxy is `*`, an address or a network, or a host or a domain with an optional port."""
    host = _host(url)
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(_normalised(entry), strict=False)
    except ValueError:
        name = _normalised(entry.removesuffix(f":{url.port or DEFAULT_PORTS[url.scheme]}").lstrip("*."))
        return entry == "*" or f".{host}".endswith(f".{name}")


def _login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    pair = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}".encode(errors="surrogateescape"))
    return {"proxy-authorization": f"Basic {base64.b64encode(pair).decode()}"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(url: SplitResult) -> str:
    """The host and the port, without credentials."""
    return url.netloc.rpartition("@")[2]


def _host(url: SplitResult) -> str:
    return _normalised(url.hostname or "")


def _normalised(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()
