"""`logpipe serve`, as a script and as a browser use it."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from logpipe.web.console.views import VIEWS
from tests.analysis.condor import CE, held, routed
from tests.analysis.outage_days import resource
from tests.support.command import Logpipe, eventually, started
from tests.support.loopback import LoopbackServer, QuietHandler
from tests.web.pages import MARKUP, OVERFLOWING, words

TOKEN = "Fake-token-of-the-console"
UNREACHABLE = f"Error connecting to schedd {CE}: Failed to connect to {CE}: Connection refused"

expect.set_options(timeout=60_000)


class Served:
    """A running console."""

    def __init__(self, process, url, log):
        self.process, self.url, self.log = process, url, log

    def ask(self, path, method="GET", body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(self.url).port, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            reply.text = reply.read().decode()
            return reply

    def json(self, path, status=200, **headers):
        reply = self.ask(path, **headers)
        assert reply.status == status, reply.text
        return json.loads(reply.text)

    def workers(self):
        statuses = Path("/proc").glob("[0-9]*/status")
        return [each for each in statuses if f"\nPPid:\t{self.process.pid}\n" in _text_of(each)]


def _text_of(path):
    try:
        return path.read_text()
    except OSError:
        return ""


@contextmanager
def serving(logpipe, *flags, **options):
    output = logpipe.data_dir.with_name("serve.log")
    with (
        output.open("wb") as log,
        started(logpipe.words("serve", "--port", 0, *flags), stdout=log, stderr=log, **options) as process,
    ):
        eventually(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None)
        assert process.poll() is None, output.read_text()
        yield Served(process, output.read_text().split()[0], output.read_text)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert "error" not in output.read_text(), output.read_text()


@pytest.fixture
def tab(browser):
    """Whatever the test, the page must log nothing, and ask only the host that served it."""
    tab, troubles, hosts = browser.new_page(viewport={"width": 375, "height": 700}), [], set()
    tab.set_default_timeout(60_000)
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    tab.troubles = troubles
    yield tab
    tab.close()
    assert (troubles, len(hosts)) == ([], 1)


def read_an_outage(logpipe, logs):
    """A CE was down for an hour and held six jobs. A seventh job has a hostile reason."""
    holds = "".join(routed(f"{n}.0", "08:50:00") + held(f"{n}.0", f"09:1{n}:00", UNREACHABLE) for n in range(1, 7))
    (logs / "EventLog").write_text(holds + routed("7.0", "11:00:00") + held("7.0", "11:10:00", f"{MARKUP}\u202e"))
    (logs / "GridmanagerLog.pilot").write_text(resource(9, CE, "now down") + resource(10, CE, "now up"))
    logpipe("ingest", logs, "--host", "submit1.example.org", "--year", 2026)


def press(tab, locator):
    """Follow a link as the keyboard does."""
    with tab.expect_navigation():
        locator.first.press("Enter")
    assert tab.evaluate(OVERFLOWING) == []


def test_an_operator_goes_from_the_timeline_to_a_raw_line_and_sees_a_new_one(logpipe_on_each, logs, tab):
    read_an_outage(logpipe_on_each, logs)
    tab.context.grant_permissions(["clipboard-read"])
    tab.clock.install()
    with serving(logpipe_on_each) as console:
        tab.goto(console.url)
        assert tab.inner_text("h1").startswith("7 jobs are held")
        assert tab.locator(".badge.ok").count() == 0 and "may miss problems" in tab.inner_text("#gaps")

        press(tab, tab.locator("#timeline a.incident"))
        assert tab.inner_text("h1") == f"CE {CE} was down"
        incident = tab.url.rpartition("=")[2]
        for part, command in (("#releases", ("holds", "--ids")), ("#ticket", ("outages", "--ticket"))):
            tab.locator(f"{part} button").first.press("Enter")
            printed = logpipe_on_each(*command, "--incident", incident).stdout
            assert tab.evaluate("navigator.clipboard.readText()").strip() == printed.strip() != ""

        press(tab, tab.locator("#held-jobs a", has_text="3.0"))
        assert UNREACHABLE in tab.inner_text("details")

        with tab.expect_navigation():
            tab.keyboard.press("/")
        expect(tab.locator("#query")).to_be_focused()
        tab.keyboard.type("job.id:7.0 OR job.id:8.0")
        press(tab, tab.locator("#query"))
        press(tab, tab.locator(".fields a", has_text=re.compile("^hold$")))
        assert tab.input_value("#query") == '(job.id:7.0 OR job.id:8.0) event.action:"hold"'
        tab.locator("summary").press("Enter")
        assert MARKUP + r"\u202e" in tab.inner_text("details pre") and tab.locator("img, style").count() == 0

        with (logs / "EventLog").open("a") as log:
            log.write(held("8.0", "11:20:00", "A reason that came later"))
        logpipe_on_each("ingest", logs, "--host", "submit1.example.org", "--year", 2026)
        tab.clock.fast_forward(60_000)
        expect(tab.locator(".hits")).to_contain_text("A reason that came later")
        expect(tab.locator("details[open] summary")).to_be_focused()
        assert "7.0" in tab.inner_text("details[open] summary")
        tab.locator("#pause").click()


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """On a store that may only be read."""
    folder = tmp_path_factory.mktemp("console")
    (folder / "logs").mkdir()
    logpipe = Logpipe(folder / "data")
    read_an_outage(logpipe, folder / "logs")
    for path in (*logpipe.data_dir.iterdir(), logpipe.data_dir):
        path.chmod(0o555)
    with serving(logpipe) as console:
        console.logpipe = logpipe
        yield console
    logpipe.data_dir.chmod(0o755)


def test_every_view_fits_a_phone_and_keeps_the_filters(console, tab):
    tab.goto(f"{console.url}queues")
    tab.fill("[name=ce]", CE)
    tab.fill("[name=since]", "2026-03-10")
    press(tab, tab.locator("[name=since]"))
    for view in (name for name, each in VIEWS.items() if not each.below):
        press(tab, tab.locator(".top nav a", has_text=VIEWS[view].title))
        assert tab.url == f"{console.url}{view}?ce={CE}&since=2026-03-10"
        assert f"CE {CE}" in tab.inner_text(".scope") and tab.locator("[style], [onerror]").count() == 0


def test_a_page_whose_console_has_gone_says_so(logpipe, tab):
    logpipe("setup")
    tab.clock.install()
    with serving(logpipe) as console:
        tab.goto(console.url)
        assert tab.inner_text("h1") == "There is no data to report on" and tab.locator(".ok").count() == 0
    tab.clock.fast_forward(60_000)
    expect(tab.locator("#offline")).to_contain_text("may no longer be true", use_inner_text=True)
    expect(tab.locator("#view")).to_have_class(re.compile("outdated"))
    tab.locator("#pause").click()
    assert all("ERR_CONNECTION_REFUSED" in each for each in tab.troubles)
    tab.troubles.clear()


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("holds?by=ce&submit-host=submit1&limit=1&site=", "holds --by ce --submit-host submit1 --limit 1"),
        ("holds?ids&all=1", "holds --ids --all"),
        ("outages?since=2026-03-10T09:30", "outages --since 2026-03-10T09:30"),
        ("jobs?by=ce", "jobs --by ce"),
        ("job?id=3.0", "job 3.0"),
        ("queues", "queues"),
        ("accounting?month=2026-03", "accounting --month 2026-03"),
        ("search?by=event.action", "search --by event.action"),
    ],
)
def test_the_api_gives_what_json_gives(console, path, command):
    assert console.json(f"/api/{path}") == console.logpipe.json(*command.split())


def test_the_api_searches(console):
    assert console.json("/api/search?q=event.action:hold") == {"events": console.logpipe.search("event.action:hold")}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("search?q=(held", "column 1: this ( is never closed"),
        ("search?limit=0", "give a number from 1 to 10,000"),
        ("holds?since=2026-03-11&until=2026-03-01", "is later than"),
        ("holds?sit=NORTH", "did you mean site"),
        ("jobs?by=colour", "colour"),
        ("job", "give the parameter id"),
        ("accounting?client-cfg=client.cfg", "names a file"),
    ],
)
def test_a_bad_request_is_a_400_that_says_why(console, path, message):
    assert message in console.json(f"/api/{path}", 400)["error"]


def test_an_error_points_into_the_query(console):
    reply = console.ask("/search?" + urlencode({"q": "<b> sitee:NORTH held"}))
    assert reply.status == 400 and "&lt;b&gt; <mark>sitee:NORTH</mark> held" in reply.text


def test_only_this_hosts_own_names_are_served_and_nothing_can_be_changed(console):
    hosts = ("localhost:1", "[::1]:1", "console.example.org", "localhost.example.org")
    assert [console.ask("/static/icon.svg", Host=host).status for host in hosts] == [200, 200, 400, 400]
    refusal = console.ask("/", "POST")
    assert refusal.status == 405 and "default-src 'none'" in refusal.headers["Content-Security-Policy"]


def test_another_address_needs_a_token(logpipe):
    assert "needs a token" in logpipe("serve", "--address", "0.0.0.0", status=2).stderr
    refusal = logpipe("serve", env={"LOGPIPE_CONSOLE__TOKEN": "Fake-short"}, status=2).stderr
    assert "at least 16" in refusal and "Fake-short" not in refusal


def test_a_token_is_asked_for_once_and_stays_out_of_addresses_and_logs(logpipe, tab):
    logpipe("setup")
    with serving(logpipe, env={"LOGPIPE_CONSOLE__TOKEN": TOKEN}) as console:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert "token" in console.json(f"/api/search?token={TOKEN}", 401, **headers)["error"]
        assert console.json("/api/search", Authorization=f"Bearer {TOKEN}") == {"events": []}
        assert "That is not the token" in console.ask("/", "POST", "token=wrong").text

        tab.goto(f"{console.url}search?q=held&token={TOKEN}")
        tab.locator("[name=token]:focus").wait_for()
        tab.keyboard.type(TOKEN)
        press(tab, tab.locator("[name=token]"))
        assert (tab.url, tab.inner_text("h1")) == (f"{console.url}search?q=held", "No event matches")
        assert TOKEN not in tab.content() + str(tab.context.cookies()) + console.log()
        tab.locator("#pause").click()
    assert ["401" in each for each in tab.troubles] == [True]
    tab.troubles.clear()


def test_a_query_that_never_ends_is_stopped_and_blocks_no_other(logpipe, tmp_path):
    """Reading a pipe that nobody writes to lasts as long as the slowest query could."""
    logpipe("setup")
    os.mkfifo(tmp_path / "messages")
    config = tmp_path / "logpipe.toml"
    config.write_text('[holds]\nrules = "rules.toml"\n')
    (tmp_path / "rules.toml").write_text("version = 1")
    with serving(logpipe, "--config", config, "--timeout", "4s") as console, ThreadPoolExecutor() as threads:
        (tmp_path / "messages").replace(tmp_path / "rules.toml")
        slow = threads.submit(console.ask, "/holds")
        eventually(console.workers)
        assert console.json("/api/search") == {"events": []} and not slow.done()
        assert slow.result().status == 504 and "took more than 4 s, and was stopped" in words(slow.result().text)
        assert console.workers() == []


def test_a_search_servers_connection_is_closed_at_the_limit_or_when_the_reader_leaves(tmp_path):
    """That is what makes a server cancel a search."""
    asked, closed = [], []

    class NeverAnswers(QuietHandler):
        def handle(self):
            asked.append(self.rfile.readline())
            closed.append(self.rfile.read())

    with LoopbackServer(NeverAnswers) as server:
        logpipe = Logpipe(tmp_path / "data", "--es", server.url)
        with serving(logpipe, "--timeout", "1s") as console:
            console.json("/api/search", 504)
            eventually(lambda: len(closed) == len(asked) and not console.workers())
        asked.clear()
        closed.clear()
        with serving(logpipe, "--timeout", "1h", env={"LOGPIPE_ELASTICSEARCH__TIMEOUT_SECONDS": "3600"}) as console:
            with closing(http.client.HTTPConnection(urlsplit(console.url).netloc)) as reader:
                reader.request("GET", "/api/search")
                eventually(lambda: asked)
            eventually(lambda: closed and not console.workers())


def test_the_first_page_shows_the_incidents_even_if_another_topic_fails(console, tmp_path):
    (tmp_path / "data").symlink_to(console.logpipe.data_dir)
    (tmp_path / "logpipe.toml").write_text('[[accounting]]\nclient_cfg = "absent.cfg"\n')
    with serving(Logpipe(tmp_path / "data"), "--config", tmp_path / "logpipe.toml") as other:
        summary = words(other.ask("/").text, "summary")
    assert f"CE {CE} was down" in summary and re.search("Accounting Unknown.*Not known: .*absent.cfg", summary)


def test_a_store_that_is_not_there_yet_is_unknown(logpipe):
    with serving(logpipe) as console:
        reply = console.ask("/")
        assert reply.status == 503 and "There is no store at" in reply.text and "data-live" in reply.text
        assert "cannot listen" in logpipe("serve", "--port", urlsplit(console.url).port, status=1).stderr


@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGINT])
def test_a_console_that_is_stopped_as_it_starts_ends_quietly(logpipe, logs, kind):
    read_an_outage(logpipe, logs)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for attempt in range(4):
        with started(logpipe.words("serve", "--port", 0), **pipes) as process:
            assert process.stdout.readline().startswith("http://127.0.0.1:")
            time.sleep(attempt / 4000)
            process.send_signal(kind)
            assert process.wait(60) == 0
            with process.stdout as rest:
                assert rest.read() == "logpipe: open that address in a browser; Ctrl-C ends the console\n"
