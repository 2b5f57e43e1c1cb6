"""Folders that are nested without end, for real or by links."""

import os
import subprocess

import pytest

from logpipe.sources.discovery import MAX_DEPTH, Found, Selection
from tests.support.command import eventually
from tests.support.logs import USERLOG, append, write

GIVEN = ["", "**", "**/*.log", "**/**/**/*.log"]
DEEPEST = 1100
"""More than Python's limit of recursion."""
NESTS = {"deep": ("a", 600), "past the recursion limit": ("a", DEEPEST), "long": ("n" * 250, 20)}


@pytest.fixture
def nest(tmp_path):
    """Makes folders one within another, each beside an empty one. Python could not remove them."""
    tops = []

    def make(top, name, depth):
        tops.append(top)
        top.mkdir(parents=True)
        folder = os.open(top, os.O_RDONLY)
        for _ in range(depth):
            for each in (name, name + "2"):
                os.mkdir(each, dir_fd=folder)
            above, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
            os.close(above)
        os.close(folder)
        return top

    yield make
    subprocess.run(["rm", "-rf", *tops, tmp_path / "logs"], check=True)


def add_loops(logs):
    (logs / "sub").mkdir(exist_ok=True)
    for link, target in {"current": ".", "latest": ".", "sub/up": "..", "sub/same": "../sub"}.items():
        (logs / link).symlink_to(target)


@pytest.mark.parametrize("kind", NESTS)
def test_a_deep_folder_is_named_once_and_the_rest_is_found(logs, nest, kind):
    nest(logs / "job", *NESTS[kind])
    files = [write(logs / name, b"") for name in ("a.log", "job/z.log", "z.log")]
    for given in GIVEN:
        selection = Selection([logs / given])
        items = list(selection.scan())
        assert [item.path for item in items if isinstance(item, Found)] == list(map(str, files))
        (passed,) = (item for item in items if not isinstance(item, Found))
        assert passed.failed and passed.path.startswith(str(logs / "job")) and len(passed.path) < 400
        assert selection.covers(f"{logs}{'/a' * 2500}/x.log")


def test_a_file_at_the_greatest_depth_is_found(logs):
    folder = logs.joinpath(*["a"] * (MAX_DEPTH - str(logs).count("/")))
    file = write(folder / "x.log", b"")
    assert [(type(item), item.path) for item in Selection([logs]).scan()] == [(Found, str(file))]


@pytest.mark.parametrize("given", GIVEN)
def test_link_loops_are_named_once_and_each_file_is_found_once(logs, caplog, given):
    files = [write(logs / name, b"") for name in ("job.log", "sub/job.log")]
    add_loops(logs)
    selection = Selection([logs / given])
    for _ in range(2):
        assert [item.path for item in selection.scan()] == list(map(str, files))
    assert not list(selection.look(str(logs / "sub/up")))
    assert caplog.text.count("link loops are not followed") == 1


def test_a_long_glob_does_not_try_every_way_round_a_loop(logs):
    write(logs / "job.log", b"")
    add_loops(logs)
    assert len(list(Selection([logs / ("*/" * 30 + "*.log")]).scan())) == 1


def test_a_glob_follows_a_link_that_is_no_loop(logs, tmp_path, caplog):
    write(tmp_path / "elsewhere/job.log", b"")
    for name in ("a", "b"):
        (logs / name).symlink_to(tmp_path / "elsewhere")
    assert [item.path for item in Selection([logs / "**/*.log"]).scan()] == [str(logs / "a/job.log")]
    assert not caplog.text


def test_commands_go_on_and_give_a_line_for_each_trouble(logpipe, logs, nest):
    write(logs / "job.log", USERLOG(0))
    add_loops(logs)
    nest(logs / "deep", "a", DEEPEST)
    lines = logpipe("ingest", logs / "**/*.log", status=1).stderr.splitlines()
    assert len(lines) == 2 and "link loops" in lines[0] and f"more than {MAX_DEPTH} folders" in lines[1]
    assert logpipe.count() == 1
    (logs / "self").symlink_to("self")
    for unreadable in (logs / "self", f"{logs}/deep{'/a' * 2400}"):
        for command in ("parse", "ingest", "holds"):
            done = logpipe(command, unreadable, logs / "job.log", status=1)
            lines = [line for line in done.stderr.splitlines() if "this may be incomplete" not in line]
            assert done.stdout and len(lines) == 1


@pytest.mark.parametrize("when", ["before", "made", "moved in"])
def test_an_agent_goes_on_watching_beside_a_deep_folder(logpipe, logs, tmp_path, nest, when):
    log, other = write(logs / "job.log", USERLOG(0)), write(tmp_path / "other/b.log", USERLOG(1))
    config = tmp_path / "logpipe.toml"
    config.write_text(
        "".join(f'[[input]]\npaths = ["{each}"]\nscan_interval = "1d"\n' for each in (logs, other.parent))
    )
    if when == "before":
        nest(logs / "deep", "a", DEEPEST)
    with logpipe.running("--config", config) as agent:
        eventually(lambda: logpipe.count() == 2)
        if when == "made":
            nest(logs / "deep", "a", DEEPEST)
        elif when == "moved in":
            nest(tmp_path / "deep", "a", DEEPEST).rename(logs / "deep")
        eventually(lambda: "are not read" in agent.log())
        write(logs / "new.log", USERLOG(2))
        write(other.with_name("new-too.log"), USERLOG(3))
        append(log, USERLOG(4))
        eventually(lambda: logpipe.count() == 5)
        assert agent.log().count("are not read") == 1 and "Traceback" not in agent.log()
