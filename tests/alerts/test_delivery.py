"""The command, its state, and receivers that are down, slow or mistyped."""

import socket

import pytest

from tests.analysis.outage_days import CES, resource
from tests.docs.manual import ROOT
from tests.support.command import eventually, started
from tests.support.inbox import SECRET, Inbox


def test_a_receiver_that_is_down_gets_it_later_and_the_other_once(logpipe_on_each, logs, ping, inbox):
    said = []

    def correlate(status):
        logpipe_on_each("ingest", logs)
        done = logpipe_on_each("correlate", "--notify", inbox.apprise_url, "--notify", other.apprise_url, status=status)
        said.append(done.stdout + done.stderr)

    with Inbox() as other:
        other.status = 503
        ping(30, "now down")
        correlate(1)
        assert "receiver 2 (JSON) did not take 1 alert: it answered with HTTP status 503" in said[0]
        ping(0, "now up")
        correlate(1)
        other.status = 200
        correlate(0)
        correlate(0)
        (late,) = other.take()
    assert [each.count("is down") + 2 * each.count("has recovered") for each in (*inbox.take(), late)] == [1, 2, 3]
    kept = [path.read_bytes() for path in logpipe_on_each.data_dir.iterdir()]
    assert SECRET not in f"{said}{kept}{logpipe_on_each.search('event.dataset:logpipe.*')}"


@pytest.mark.parametrize(("ending", "sent"), [("terminate", 1), ("kill", 2)])
def test_a_round_that_is_ended_while_it_sends_loses_nothing(logpipe, logs, ping, inbox, ending, sent):
    """Only after `kill -9` is it unknown whether the receiver took the message."""
    ping(5, "now down")
    logpipe("ingest", logs)
    variables = {"LOGPIPE_ALERTS__NOTIFY": inbox.apprise_url}
    inbox.may_answer.clear()
    with started(logpipe.words("correlate", "--every", "1h"), env=variables) as process:
        eventually(lambda: inbox.posts)
        getattr(process, ending)()
        inbox.may_answer.set()
        process.wait(60)
    logpipe("correlate", env=variables)
    assert len(inbox.take()) == sent


def test_the_examples_are_a_backfill(logpipe, inbox):
    flags = "--config", ROOT / "examples/logpipe.toml"
    logpipe("ingest", *flags)
    logpipe("correlate", *flags, "--notify", inbox.apprise_url)
    assert logpipe.count("event.dataset:logpipe.incident") and inbox.take() == []


def test_a_new_receiver_hears_what_is_open_and_so_does_one_whose_state_is_damaged(site, caplog):
    site.log(resource(1, CES[0], "now down"))
    assert len(site.round(1.1)) == 1
    with Inbox() as new:
        site.settings["notify"] = [new.apprise_url, site.inbox.apprise_url]
        assert (len(site.round(1.2)), len(new.take())) == (0, 1)
    del site.settings["notify"]
    state = site.folder / "data/logpipe.store-alerts.json"
    assert state.stat().st_mode & 0o077 == 0
    state.write_text(state.read_text()[:-9])
    assert [len(site.round(1.3)), len(site.round(1.4))] == [1, 0] and "is damaged" in caplog.text
    state.write_text('{"format": 2}')
    assert site.round(1.5, is_sent=False) == [] and "from a newer logpipe" in caplog.text


def test_a_test_message_needs_no_store(logpipe, inbox, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"mmost://127.0.0.1:{unused.getsockname()[1]}/{SECRET}"
        (config := tmp_path / "logpipe.toml").write_text(f'[alerts]\nnotify = ["{dead}", "{inbox.apprise_url}"]')
        said = logpipe("correlate", "--config", config, "--test-alert", status=1).stderr
    assert "receiver 1 (Mattermost) did not take the test message: the connection" in said and SECRET not in said
    assert ["This is a test message" in each for each in inbox.take()] == [True]
    assert not logpipe.data_dir.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--notify", f"nosuch://{SECRET}"], "receiver 1 is not a URL"),
        (["--notify", f"json://[{SECRET}"], "receiver 1 is not a URL"),
        (["--notify", SECRET], "receiver 1 is not a URL"),
        (["--notify", ""], "receiver 1 is not a URL"),
        ([f"json://127.0.0.1/{SECRET}"], "write --notify before each URL"),
        (["--notify", f"mmost://chat.invalid/{SECRET}"], "unencrypted"),
        (["--test-alert"], "no receiver"),
    ],
)
def test_a_wrong_url_is_refused_before_any_work_and_not_shown(logpipe, words, message):
    done = logpipe("correlate", *words, status=2)
    assert message in done.stderr and SECRET not in done.stdout + done.stderr


def test_check_refuses_a_wrong_url(logpipe):
    assert "receiver 1 is not" in logpipe("check", env={"LOGPIPE_ALERTS__NOTIFY": "nosuch://x"}, status=2).stderr


def test_run_sends_alerts_itself_even_if_a_part_of_the_round_fails(logpipe, logs, ping, inbox, tmp_path):
    config = tmp_path / "logpipe.toml"
    config.write_text(f'[[accounting]]\nclient_cfg = "missing.cfg"\n[alerts]\nnotify = "{inbox.apprise_url}"\n')
    ping(5, "now down")
    with logpipe.running("--config", config, logs) as agent:
        eventually(lambda: "sent 1 alert to receiver 1" in agent.log(), 120)
    assert "missing.cfg" in agent.log() and SECRET not in agent.log()
    assert ["is down" in each for each in inbox.take()] == [True]
