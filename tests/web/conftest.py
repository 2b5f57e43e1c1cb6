import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from logpipe.config.loading import load_config
from logpipe.pipeline.destination import open_store
from tests.analysis.conftest import pool  # noqa: F401
from tests.support.command import Logpipe
from tests.web.pages import EXAMPLES, OVERFLOWING, content_of

_OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture
def view(browser, tmp_path):
    """Opens a page from a file. Whatever the test, it must log nothing, fetch nothing and fit its window."""
    tabs, troubles = [], []

    def view(page, width=1200, **options):
        path = tmp_path / f"page-{len(tabs)}.html"
        path.write_text(page, encoding="utf-8")
        tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        tabs.append(tab)
        tab.on("console", lambda message: troubles.append(message.text))
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        tab.goto(path.as_uri())
        assert tab.evaluate(OVERFLOWING) == []
        return tab

    view.troubles = troubles
    yield view
    for tab in tabs:
        tab.close()
    assert troubles == []


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The command, on a store that has the examples."""
    logpipe = Logpipe(tmp_path_factory.mktemp("demo") / "data", "--config", EXAMPLES)
    logpipe("ingest")
    return logpipe


@pytest.fixture(scope="session")
def example(demo):
    """Gives the content of the examples' report, for a question."""
    config = load_config(EXAMPLES).model_copy(update={"data_dir": demo.data_dir})
    with closing(open_store(config)) as store:
        yield lambda **question: content_of(store, config, **question)
