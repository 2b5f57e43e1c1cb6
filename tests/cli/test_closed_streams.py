"""Some init scripts and cron wrappers start a command with `<&-`, `>&-` or `2>&-`."""

import os

import pytest


def closing(*numbers):
    """With all three closed, a new interpreter shows that Python starts as the forks suppose."""
    return {"preexec_fn": lambda: os.closerange(0, 3)} if len(numbers) == 3 else {"closed": numbers}


@pytest.mark.parametrize("numbers", [(0,), (1,), (2,), (0, 1, 2)])
def test_commands_do_their_work_with_closed_streams(logpipe, logs, numbers):
    for name in ("alice", "bo"):
        (logs / f"GridmanagerLog.{name}").write_text("03/10/26 10:00:05 [41] Found job 1.0 --- inserting\n")
    (logs / "notes").write_text("of no known format\n")
    logpipe("ingest", "--workers", 2, logs, **closing(*numbers))
    logpipe("parse", logs / "GridmanagerLog.bo", **closing(*numbers))
    assert logpipe("search", "--count", **closing(*numbers)).stdout == ("" if 1 in numbers else "2\n")
    assert logpipe("search", "(", status=2, **closing(*numbers)).stdout == ""
    assert logpipe.count() == 2


@pytest.mark.parametrize("command", ["parse", "holds", "cluster"])
def test_closed_input_is_not_taken_for_empty_input(logpipe, command):
    result = logpipe(command, "-", status=1, **closing(0))
    assert "-: " in result.stderr
    assert result.stdout == ""
