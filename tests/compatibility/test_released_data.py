import tarfile
from pathlib import Path

import pytest

from tests.support.logs import compress

HOST = "agent.example.org"


@pytest.fixture(params=["format-1.tar.xz", "format-2.tar.xz"])
def released(request, tmp_path):
    """A data directory of a release, with its logs as they have grown since."""
    with tarfile.open(Path(__file__).with_name(request.param)) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "logs"


def ids_of(events):
    return sorted(event["event.id"] for event in events)


@pytest.mark.usefixtures("released")
def test_a_released_data_directory_opens_whole_and_reading_goes_on(logpipe, tmp_path):
    status = logpipe.json("status")
    assert status["spool"]["documents"] > 0
    assert status["dead_letters"] == 1
    assert logpipe.count("event.dataset:htcondor.gridmanager") > 0

    summary = logpipe.json("ingest", tmp_path / "logs")
    logpipe("dead-letters", "--replay")

    expected = {event["event.id"] for event in logpipe.parse("--host", HOST, *(tmp_path / "logs").iterdir())}
    stored = logpipe.search()
    assert sorted(event["message"] for event in stored if event["event.id"] not in expected) == [
        "only in the dead letters",
        "only in the spool",
    ]
    assert len(stored) == len(expected) + 2
    assert {event["host.name"] for event in stored} == {HOST}
    assert 0 < summary["events"]["read"] < len(expected) / 2, "the checkpoints were not used"


def test_reading_the_files_of_a_release_again_without_its_state_stores_nothing_new(logpipe, released):
    logpipe("ingest", released)
    before = logpipe.search()
    for path in logpipe.data_dir.glob("*-state.db*"):
        path.unlink()
    logpipe("ingest", released)
    after = logpipe.search()
    assert [event["event.id"] for event in after] == [event["event.id"] for event in before]
    # An event that gains a field is revised in place.
    assert all(new == old or new.keys() > old.keys() for new, old in zip(after, before, strict=True))


def test_a_file_of_a_release_is_known_under_another_suffix(logpipe, released):
    expected = ids_of(logpipe.parse("--host", HOST, *released.iterdir()))
    for path in list(released.iterdir()):
        compress(path.rename(f"{path}.saved"))
    logpipe("ingest", released)
    assert ids_of(event for event in logpipe.search() if "only in the" not in event["message"]) == expected


@pytest.mark.parametrize("is_upgraded_first", [False, True])
def test_the_store_of_a_release_is_filled_again(logpipe, released, is_upgraded_first):
    if is_upgraded_first:
        logpipe("ingest", released)
    for path in logpipe.data_dir.glob("*.store.db*"):
        path.unlink()
    assert "so every file is read again" in logpipe("ingest", released).stderr
    expected = ids_of(logpipe.parse("--host", HOST, *released.iterdir()))
    assert ids_of(event for event in logpipe.search() if "only in the" not in event["message"]) == expected


@pytest.mark.parametrize("released", ["format-1.tar.xz"], indirect=True)
def test_what_a_release_may_have_expired_is_not_filled_in_again(logpipe, released, tmp_path):
    config = tmp_path / "logpipe.toml"
    config.write_text('[retention]\n"apel.blah" = "1d"\n')
    logpipe("ingest", "--config", config, released)
    for path in logpipe.data_dir.glob("*.store.db*"):
        path.unlink()
    logpipe("ingest", released)
    assert logpipe.count("event.dataset:apel.blah") == 0 < logpipe.count("event.dataset:apel.batch")
