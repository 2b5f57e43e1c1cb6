"""Every `logpipe` command that the manual shows is run, on the examples."""

import re
import shutil
from contextlib import nullcontext

import pytest
from typer.main import get_command

from logpipe.cli.main import app
from tests.dashboards.standin import StandIn
from tests.docs.manual import PAGES, ROOT, blocks, commands_of, name_of
from tests.docs.stand_ins import NOT_RUN, OUTPUTS, PATHS, PLACEHOLDERS, REFUSED
from tests.support.command import Logpipe, eventually, started

SHOWN = [command for page in PAGES for command in commands_of(page)]
RUN = [command for command in SHOWN if str(command) not in NOT_RUN]
ON_A_SERVER = [command for command in RUN if {"--es", "--kibana"} & set(command.words)]
EMBEDDED = [command for command in RUN if command not in ON_A_SERVER]
SHIFT = ROOT / "docs/shift.md"
ADVICE = "map it, or give the reason why it cannot run, in tests/docs/stand_ins.py"


def each_page_of(commands):
    return pytest.mark.parametrize("page", sorted({command.page for command in commands}), ids=name_of)


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    """A folder with the examples, and a data directory that has read and correlated them."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("ingest", "correlate"):
        Logpipe(folder / "data")(name, "--config", folder / "examples/logpipe.toml")
    return folder


class Reader:
    """Types one page's commands in order, with a copy of the data directory."""

    def __init__(self, ingested, folder, urls=None, **variables):
        shutil.copytree(ingested / "data", folder / "data")
        (folder / "examples").symlink_to(ingested / "examples")
        (folder / "tmp").mkdir()
        self._folder = folder
        self._urls = urls or {}
        self._variables = variables
        self._typed = 0

    def follow(self, page, commands):
        """What each command printed."""
        printed = []
        for command in commands:
            if command.page == page:
                status, results, messages = self._type(command)
                check(command, status, results, messages)
                printed.append(results)
        return printed

    def _type(self, command):
        """The exit status, the results and the messages."""
        self._typed += 1
        name, words = command.words[0], list(self._mapped(command))
        # A recipe gives the examples other hosts and zones, which the filled data directory would refuse.
        is_recipe = name in ("ingest", "run") and "--config" not in words
        data_dir = self._folder / (f"data-{self._typed}" if is_recipe else "data")
        variables = {"HOME": str(self._folder), "LOGPIPE_DATA_DIR": str(data_dir), **self._variables}
        variables["LOGPIPE_CONSOLE__PORT"] = "0"
        out, err = self._folder / "stdout", self._folder / "stderr"
        assert command.producer in ("", *OUTPUTS), f"{command.producer}: {ADVICE}"
        piped = (ROOT / OUTPUTS[command.producer]).open() if command.producer else nullcontext()
        with (
            piped as stdin,
            out.open("w") as stdout,
            err.open("w") as stderr,
            started(words, stdin, stdout, stderr, env=variables, cwd=self._folder) as process,
        ):
            if name in ("run", "serve") or {"--every", "--follow"} & set(words):
                eventually(lambda: "following" in err.read_text() or out.read_text() or process.poll() is not None, 300)
                process.terminate()
            return process.wait(300), out.read_text(), err.read_text()

    def _mapped(self, command):
        for flag, word in zip(["", *command.words], command.words, strict=False):
            mapped = (PATHS | PLACEHOLDERS).get(word, re.sub("^/tmp/", "tmp/", word))
            if flag in self._urls:
                yield self._urls[flag]
            elif mapped:
                # No test may touch a host or a file that the manual names.
                assert not re.search(r"^[/~]|^--[\w-]+=[/~]|://", mapped), f"{word}: {ADVICE}"
                is_glob = mapped.startswith("examples/") and "*" in mapped
                yield from sorted(map(str, self._folder.glob(mapped))) if is_glob else [mapped]


def check(command, status, results, messages):
    about = f"{command}\n{results[-2000:]}{messages[-2000:]}"
    if str(command) in REFUSED:
        assert status == 2, about
        assert REFUSED[str(command)] in messages, about
        return
    assert status in ((0, 1, 2) if "--check" in command.words else (0,)), about  # a monitoring plugin's verdicts
    assert "Traceback" not in messages, about
    if command.page.parent.name == "formats" and command.words[0] in ("search", "parse"):
        assert results, f"a recipe should find something in the examples: {about}"


@each_page_of([command for command in EMBEDDED if command.page != SHIFT])
def test_the_commands_of_a_page_succeed(page, ingested, tmp_path):
    Reader(ingested, tmp_path).follow(page, EMBEDDED)


def test_a_shift_shows_what_its_commands_print(ingested, tmp_path):
    printed = "\n".join(Reader(ingested, tmp_path).follow(SHIFT, EMBEDDED)).splitlines()
    shown = [line for text in blocks(SHIFT, "text") for line in text.splitlines() if not line.startswith("$ ")]
    assert shown
    assert [line for line in shown if not any(each.startswith(line.removesuffix("...")) for each in printed)] == []


@each_page_of(ON_A_SERVER)
def test_the_commands_that_name_a_server_succeed_on_a_test_server(page, ingested, tmp_path, server_url, index_prefix):
    with StandIn("9.1.0") as kibana:
        urls = {"--es": server_url, "--kibana": kibana.url}
        Reader(ingested, tmp_path, urls, LOGPIPE_INDEX_PREFIX=index_prefix).follow(page, ON_A_SERVER)


def test_every_command_is_parsed_also_where_it_is_not_run():
    commands = get_command(app).commands
    for name, *arguments in (command.words for command in SHOWN if not {"--help", "--version"} & set(command.words)):
        assert commands[name].make_context(name, arguments).args == []


def test_every_stand_in_is_needed():
    assert {*PATHS, *PLACEHOLDERS} <= {word for command in SHOWN for word in command.words}
    assert set(OUTPUTS) <= {command.producer for command in SHOWN}
    assert {*REFUSED, *NOT_RUN} <= set(map(str, SHOWN))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_command_in_a_block_is_overlooked(page):
    call = rf"\blogpipe (?:{'|'.join(get_command(app).commands)})\b"
    shell = "".join(text for language in ("", "sh", "bash") for text in blocks(page, language))
    prompted = re.findall(r"^\$ .*", "".join(blocks(page, "console") + blocks(page, "text")), re.MULTILINE)
    code = re.sub(r"(?m)(?:^| )#.*", "", "\n".join([shell, *prompted]))
    assert len(re.findall(call, code)) == len(re.findall(call, "\n".join(map(str, commands_of(page)))))
