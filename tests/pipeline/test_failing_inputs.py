"""A command or a URL that goes wrong stops no other input, and one that keeps failing makes the agent unhealthy."""

import gzip
import shutil
import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import chain, repeat
from pathlib import Path

import pytest

from logpipe.config.tables import InputConfig
from logpipe.pipeline import poller
from logpipe.sources import captures
from logpipe.tail.inputs import resolve
from tests.support.command import eventually
from tests.support.registry import DOWNTIME, Registry, redirect, reply, write_inputs
from tests.support.servers import free_port

SQUEUE = "JOBID|PARTITION|USER|ST\n1|long|ann|PD\n"
RELEASE = "013 (001.000.000) 2026-03-10 09:00:00 Job was released.\n...\n"
OK = b"HTTP/1.1 200 OK\r\n"
TIMED_OUT = "no result within the timeout of 2 s"


def trickle(start):
    def pieces():
        yield start
        for _ in range(600):
            time.sleep(0.1)
            yield b"a"

    return pieces


BAD_REPLIES = {
    "no-url": (redirect("http://[::1/login"), "no http or https URL"),
    "bad-port": (redirect("http://127.0.0.1:99999/"), "no http or https URL"),
    "empty-label": (redirect("http://a..test/"), "no http or https URL"),
    "file": (redirect("file:///dev/null"), "no http or https URL"),
    "nowhere": (reply(b"", "302 Found"), "answered 302"),
    "loop": (redirect("/loop"), "still redirects after 10"),
    "status-line": (b"\x1b[2J\xff welcome\r\n\r\n", "the reply is not HTTP"),
    "reason": (reply(b"", "500 \x1b[2J" + 5000 * "x"), "answered 500"),
    "nothing": (b"", "closed connection without response"),
    "headers": (OK + 200 * b"A: b\r\n", "more than 100 headers"),
    "truncated": (reply()[:-5], "cut short"),
    "chunk": (OK + b"Transfer-Encoding: chunked\r\n\r\nfff\r\n" + DOWNTIME, "cut short"),
    "part": (reply(status="206 Partial Content"), "answered 206"),
    "archive": (reply(gzip.compress(DOWNTIME)[:-9]), "archive is unfinished"),
}
SLOW_REPLIES = {
    "slow-header": trickle(OK + b"A: "),
    "slow-body": trickle(OK + b"\r\n"),
    "continues": lambda: repeat(b"HTTP/1.1 100 Continue\r\n\r\n", 10**7),
}


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def config(tmp_path):
    return lambda *inputs: write_inputs(tmp_path / "logpipe.toml", *inputs)


def problem_of(**keys):
    return poller.trial(resolve(InputConfig(**keys), "submit1"))["problem"]


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def test_each_bad_reply_gives_one_line_and_stops_no_other_input(logpipe, config, registry, logs):
    registry.replies = {f"/{name}": answer for name, (answer, _) in BAD_REPLIES.items()}
    (logs / "job.log").write_text(RELEASE)
    inputs = [{"name": name, "url": f"{registry.url}/{name}"} for name in BAD_REPLIES]
    lines = logpipe("ingest", *config(*inputs, {"paths": "logs"}), status=1).stderr.splitlines()
    for line, (name, (_, reason)) in zip(lines, BAD_REPLIES.items(), strict=True):
        assert line.startswith(f"logpipe: error: {name}: ")
        assert reason in line
        assert len(line) < 500
    assert logpipe.count() == 1


def test_a_redirect_is_followed_without_reading_its_body(registry):
    registry.replies["/old"] = trickle(b"HTTP/1.1 301 Moved\r\nLocation: new?site=a b\r\n\r\n")
    assert problem_of(url=f"{registry.url}/old") is None
    assert registry.requests == ["/old", "/new?site=a%20b"]


def test_replies_that_never_end_are_given_up_while_files_are_read(logpipe, config, registry, logs):
    registry.replies = {f"/{name}": answer for name, answer in SLOW_REPLIES.items()}
    inputs = [{"name": name, "url": f"{registry.url}/{name}", "timeout": "2s"} for name in SLOW_REPLIES]
    with logpipe.running(*config(*inputs, {"paths": "logs"})) as agent:
        (logs / "job.log").write_text(RELEASE)
        eventually(lambda: logpipe.count() and all(f"warning: {name}: " in agent.log() for name in SLOW_REPLIES))
    assert agent.log().count(TIMED_OUT) >= 2  # newer Pythons count the interim replies, and end those sooner


def test_endless_output_is_cut_off(registry, monkeypatch):
    monkeypatch.setattr(captures, "MAX_CAPTURE_BYTES", 2**20)
    registry.replies["/"] = lambda: chain([OK + b"\r\n"], repeat(bytes(2**16), 1000))
    for keys in ({"url": registry.url}, {"command": ["yes"]}, {"command": ["sh", "-c", "yes >&2"]}):
        assert problem_of(**keys) == "the output is over the limit of 1 MiB"


def test_output_leaves_room_on_the_disk(monkeypatch, tmp_path):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=4 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert "limit of 2 MiB, half of the free space" in problem_of(command=["yes"])


def test_a_child_that_a_command_leaves_behind_is_not_waited_for_and_is_ended(tmp_path):
    assert problem_of(command=["sh", "-c", f"sleep 600 & echo $! > {tmp_path}/pid; printf '{SQUEUE}'"]) is None
    child = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    eventually(lambda: not child.exists() or not child.read_bytes())


def test_a_command_that_cannot_even_be_ended_is_a_failure(monkeypatch):
    share_is_back = threading.Event()
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: share_is_back.wait())
    monkeypatch.setattr(poller, "_GRACE_SECONDS", 0)
    assert problem_of(command=["true"], timeout="100ms") == "no result within the timeout of 0.1 s"
    share_is_back.set()


def test_an_error_that_nobody_foresaw_is_that_runs_failure(monkeypatch):
    monkeypatch.setattr(poller, "records_of", lambda *_: {}["a\nkey"])
    assert problem_of(command=["printf", SQUEUE]).startswith("KeyError: ")


def test_what_a_failed_command_says_is_one_line_with_no_secret():
    said = problem_of(command=["sh", "-c", r"printf 'denied:\n\033[2J\377 --password s3cret\n' >&2; exit 4"])
    assert said.startswith("exit status 4: denied: ")
    assert said.isprintable()
    assert "s3cret" not in said


def test_check_tries_each_input_and_stores_nothing(logpipe, config, registry):
    good = {"name": "queue", "command": ["printf", SQUEUE]}, {"name": "registry", "url": registry.url}
    assert "ok       queue: gives slurm.queue" in logpipe("check", *config(*good)).stdout
    registry.replies["/"] = reply(b"", "503 Busy")
    broken = {"name": "schedd", "command": ["sh", "-c", "echo no address >&2; exit 4"]}
    printed = logpipe("check", *config(*good, broken, {"command": ["no-such-squeue"]}), status=1).stdout
    assert [line for line in printed.splitlines() if line.startswith("error")] == [
        "error    registry: failed twice: the server answered 503 Busy",
        "error    schedd: failed twice: exit status 4: no address",
        "error    no-such-squeue: no-such-squeue is not an executable, here or on PATH",
    ]
    assert not logpipe.data_dir.exists()


def test_check_only_warns_of_one_failure(logpipe, config, tmp_path):
    printed = logpipe("check", *config({"command": ["sh", "-c", f"mkdir {tmp_path}/ran && exit 1; printf '{SQUEUE}'"]}))
    assert "worked only at the second try: exit status 1" in printed.stdout


def test_an_input_that_keeps_failing_shows_everywhere_until_it_works(logpipe, config, tmp_path):
    script = f"[ -n \"$IN_A_SHELL\" -o -e {tmp_path}/mended ] || exit 4; printf '{SQUEUE}'"
    flags, port = config({"name": "queue", "command": ["sh", "-c", script], "interval": "200ms"}), free_port()
    flags[1].write_text("heartbeat_interval = '200ms'\n" + flags[1].read_text())
    with logpipe.running(*flags, "--metrics-port", port):
        eventually(lambda: get(port, "/health")[0] == 503)
        assert "runs failed: exit status 4" in get(port, "/health")[1]
        metrics = dict(line.rsplit(" ", 1) for line in get(port, "/metrics")[1].splitlines())
        assert metrics["logpipe_healthy"] == "0.0"
        assert [float(value) >= 3 for name, value in metrics.items() if name.startswith("logpipe_failed_runs")] == [
            True
        ]
        assert [file["state"] for file in logpipe.json("status")["files"]] == ["failed"]
        eventually(lambda: logpipe.count("event.dataset:logpipe.heartbeat heartbeat.failing_files:1"))
        assert "works here, but in the agent" in logpipe("check", *flags, env={"IN_A_SHELL": "1"}, status=1).stdout
    assert "warning  queue: works here" in logpipe("check", *flags, env={"IN_A_SHELL": "1"}).stdout
    with logpipe.running(*flags, "--metrics-port", port):
        (tmp_path / "mended").touch()
        eventually(lambda: logpipe.count())
        eventually(lambda: get(port, "/health") == (200, "ok\n"))
        logpipe("check", *flags)


def test_one_failure_is_tried_again_before_the_interval_and_is_not_unhealthy(logpipe, config, tmp_path):
    script = f"mkdir {tmp_path}/ran && exit 1; until [ -e {tmp_path}/go ]; do sleep 0.1; done; printf '{SQUEUE}'"
    port = free_port()
    with logpipe.running(*config({"command": ["sh", "-c", script], "interval": "1h"}), "--metrics-port", port) as agent:
        eventually(lambda: ": exit status 1" in agent.log())
        assert get(port, "/health") == (200, "ok\n")
        (tmp_path / "go").touch()
        eventually(lambda: logpipe.count())
