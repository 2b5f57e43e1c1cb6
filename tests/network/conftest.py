import os

import pytest

from tests.support.forward_proxy import ForwardProxy


@pytest.fixture(autouse=True)
def outbound(monkeypatch):
    """The proxy of this process and of the commands that it starts. No name in these tests is looked up."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ForwardProxy() as server:
        monkeypatch.setenv("http_proxy", server.url)
        monkeypatch.setenv("https_proxy", server.url)
        yield server
