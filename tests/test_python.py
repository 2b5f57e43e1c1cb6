"""`logpipe.parse` and `logpipe.open` give what the commands print."""

import inspect
import json
import shutil
import socket
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone

import pytest
from typer.main import get_command

import logpipe as package
from logpipe.answers import Answers
from logpipe.cli.main import app
from logpipe.config.tables import Config
from logpipe.errors import InputError, StoreError, StoreUnavailableError, UsageError
from tests.analysis.condor import held
from tests.docs.manual import ROOT, blocks
from tests.support.command import Logpipe, environment

CONFIG = ROOT / "examples/logpipe.toml"
CLIENT_CFG = str(ROOT / "examples/apel-config/client.cfg")
UNTIL = "2026-03-10T12:00"
OF_OUTPUT_OR_STORE = {"json", "csv", "check", "follow", "config", "data_dir", "es", "index_prefix"}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    command = Logpipe(tmp_path_factory.mktemp("python") / "data", "--config", CONFIG)
    command("ingest")
    return command


@pytest.fixture
def store(command):
    with package.open(data_dir=command.data_dir, config=CONFIG) as store:
        yield store


def words(flags):
    for name, value in flags.items():
        yield from (f"--{name.replace('_', '-')}", *[value] * (value is not True))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("holds", {}),
        ("holds", {"by": "submit-host", "limit": 1, "active": True, "until": UNTIL}),
        ("holds", {"ids": True, "all": True}),
        ("outages", {"site": "south"}),
        ("outages", {"incident": "15d6", "ticket": True}),
        ("queues", {"until": UNTIL}),
        ("jobs", {"by": "node", "until": UNTIL}),
        ("accounting", {"client_cfg": CLIENT_CFG, "month": "2026-03", "finding": "all"}),
        ("search", {"by": "ce.host", "limit": 2}),
        ("search", {"count": True, "site": "NORTH"}),
    ],
)
def test_a_method_returns_what_its_command_prints(command, store, name, flags, capfd):
    answer = getattr(store, name)(**flags)
    assert answer == command.json(name, *words(flags))
    assert capfd.readouterr() == ("", "")


def test_a_search_and_a_job_are_those_of_the_commands(command, store):
    newest = command("search", "--json", "--fields", "job.id,ce.host").stdout.splitlines()
    assert store.search(fields=["job.id", "ce.host"]) == list(map(json.loads, newest))
    holds = store.search("event.action:hold", limit=0)
    assert len(holds) > len(newest) and holds == command.search("event.action:hold")
    assert store.job(holds[0]["job.id"], all=True) == command.json("job", holds[0]["job.id"], "--all")
    assert store.job(987654321)["jobs"] == store.search("nothingofthekind") == []


@pytest.mark.parametrize("name", ["holds", "outages", "queues", "jobs", "accounting", "job"])
def test_a_method_takes_every_flag_that_chooses_the_answer(store, name):
    flags = {
        each.opts[0][2:].replace("-", "_") for each in get_command(app).commands[name].params if "--" in each.opts[0]
    }
    of_files = {"format", "timezone", "year", "host"} if name == "holds" else set()
    taken = inspect.signature(getattr(store, name)).parameters.keys() - {"job_id"}
    assert taken == flags - OF_OUTPUT_OR_STORE - of_files


def test_a_time_may_be_a_date_or_a_datetime(store):
    zurich = datetime(2026, 3, 10, 11, 0, 0, 5, timezone(timedelta(hours=1)))
    expected = store.search(since="2026-03-10T10:00", until="2026-03-10", count=True)
    assert 0 < expected < store.search(count=True)
    assert store.search(since=zurich, until=date(2026, 3, 10), count=True) == expected


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("search", {"query": "staus:held"}, "did you mean job.status"),
        ("search", {"limt": 3}, "did you mean limit"),
        ("search", {"limit": -1}, "--limit"),
        ("search", {"by": "ce.host", "count": True}, "only one of"),
        ("search", {"fields": "job.idd"}, "did you mean job.id"),
        ("holds", {"by": "colour"}, "none of site"),
        ("holds", {"active": "perhaps"}, "--active"),
        ("jobs", {"by": "colour"}, "site"),
        ("outages", {"since": "last week"}, "not a date"),
        ("accounting", {"month": "March"}, "not a month"),
    ],
)
def test_a_wrong_argument_is_a_usage_error(store, name, flags, message):
    with pytest.raises(UsageError, match=message):
        getattr(store, name)(**flags)


def test_flags_may_be_the_text_of_a_url_but_then_name_no_file(store):
    answers = Answers(store._store, Config())
    assert (
        answers.ask("holds", {"submit-host": "*", "limit": "1", "active": "true"})["causes"]
        == (store.holds(submit_host="*", limit=1, active=True)["causes"])
    )
    with pytest.raises(UsageError, match="names a file"):
        answers.ask("accounting", {"client_cfg": CLIENT_CFG})


def test_a_store_that_is_missing_or_down_is_a_store_error(tmp_path):
    with pytest.raises(StoreError, match="there is no store"):
        package.open(tmp_path / "none").holds()
    assert not (tmp_path / "none").exists()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with package.open(es=f"http://alice:hunter2@127.0.0.1:{unused.getsockname()[1]}") as down:
            with pytest.raises(StoreUnavailableError) as raised:
                down.search()
            assert "hunter2" not in f"{raised.value}{down!r}"


def test_each_store_shows_what_was_stored_after_it_was_opened(logpipe_on_each, logs):
    flags = dict(zip(("es", "index_prefix"), logpipe_on_each.store_flags[1::2], strict=False))
    with package.open(data_dir=logpipe_on_each.data_dir, **flags) as store:
        for jobs in (1, 2):
            (logs / "EventLog").write_text("".join(held(f"{n}.0", "09:00:00") for n in range(jobs)))
            logpipe_on_each("ingest", logs)
            assert store.holds()["holds"] == jobs


def test_parse_removes_secrets_and_names_as_the_command_does(logpipe, logs, monkeypatch):
    (logs / "EventLog").write_text(held("1.0", "09:00:00", "password=hunter2hunter2 in /home/alice/x"))
    (config := logs / "logpipe.toml").write_text('site = "NORTH"\n[privacy]\nhash_users_key = "0123456789abcdef"\n')
    monkeypatch.setenv("LOGPIPE_CONFIG", str(config))
    events = list(package.parse(logs / "EventLog", timezone="Europe/Zurich"))
    assert events == logpipe.parse(logs / "EventLog", "--timezone", "Europe/Zurich", "--config", config)
    assert len(events) == 1 and "hunter2" not in str(events) and "alice" not in str(events)


def test_parse_names_a_file_that_it_cannot_read(logs):
    (logs / "poem").write_text("The rose is red\n")
    for name in ("poem", "missing", "."):
        with pytest.raises(InputError, match=logs.name):
            list(package.parse(logs / name))


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_it_is_imported_lazily_and_prints_no_warning(logs):
    (logs / "empty").touch()
    loaded = "sorted(name for name in sys.modules if name.startswith(('logpipe', 'pydantic')))"
    printed = python(f"import sys, logpipe; print({loaded}, list(logpipe.parse('empty')))", logs)
    assert printed == "['logpipe', 'logpipe.errors'] []\n"


def test_the_examples_of_the_manual_run(command, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".demo").symlink_to(command.data_dir)
    printed = python("\n".join(blocks(ROOT / "docs/python.md", "python")), tmp_path)
    for expected in ("ce02.south.example.org was failing jobs 57", "authentication", "09:00:00+00:00", "job.status"):
        assert expected in printed
