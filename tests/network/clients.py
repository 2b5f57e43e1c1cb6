"""Each of the three things that logpipe connects to, behind one call."""

import io
import ssl
from contextlib import closing, contextmanager

from logpipe.config.tables import ServerConfig
from logpipe.dashboards.client import KibanaClient
from logpipe.pipeline.download import download
from logpipe.stores.elastic.connection import Connection
from tests.support.registry import Registry, reply


def search_server(url, **settings):
    with closing(Connection(ServerConfig(url=url, **settings))) as connection:
        return connection.request("ask", "GET", "/").body


def kibana(url, **settings):
    with closing(KibanaClient(url, ServerConfig(**settings))) as client:
        return client.request("ask", "/")


def url_input(url, ca_file=None, allow_credentials_over_http=()):
    download(url, ca_file and str(ca_file), allow_credentials_over_http, 60, output := io.BytesIO())
    return output.getvalue()


CLIENTS = (search_server, kibana, url_input)


@contextmanager
def serving(certificate=None):
    """A server whose answer will do for each client."""
    with Registry(certificate and server_tls(certificate)) as server:
        server.replies["/"] = reply(b'{"answered": true}', **{"Content-Type": "application/json"})
        yield server


def server_tls(certificate):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(tls)
    return tls


def elsewhere(url, host="far.test"):
    """The same server, under a name that only the proxy knows."""
    return url.replace("127.0.0.1", host)
