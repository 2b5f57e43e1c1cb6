"""Runs the real `logpipe` command."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from tests.support.forks import Fork

COMMAND = (sys.executable, "-m", "logpipe")
_WITHOUT_STORE = ("parse", "cluster", "fields")
_OPTIONS_OF_A_FORK = {"cwd", "umask", "limits", "closed"}
_READ_AS_PYTHON_STARTS = ("PYTHON", "LC_", "LANG", "LD_")


def environment(**variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("LOGPIPE_")}
    return clean | {"TZ": "UTC"} | variables


def eventually(check, seconds=60, longest_pause=1):
    """Return the first true value of `check()`. The limit only ends a test that has failed; it measures nothing."""
    start = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - start
        assert waited < seconds, f"still {result!r} after {seconds} s"
        time.sleep(min(0.02 + waited / 3, longest_pause))  # a check can cost more than the work that it waits for
    return result


@contextmanager
def started(words, stdin=None, stdout=None, stderr=None, env=None, **options):
    """`logpipe` with these words, added variables and options of `Fork` or `Popen`. It is killed after the block.

    It is a fork, unless the variables or options call for a new interpreter.
    """
    env = env or {}
    with Path(os.devnull).open("r+b") as nothing:
        streams = {"stdin": stdin or nothing, "stdout": stdout or nothing, "stderr": stderr or nothing}
        if options.keys() - _OPTIONS_OF_A_FORK or any(name.startswith(_READ_AS_PYTHON_STARTS) for name in env):
            process = subprocess.Popen([*COMMAND, *words], env=environment(**env), **streams, **options)
        else:
            process = Fork(words, [each.fileno() for each in streams.values()], environment(**env), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def run(words, input="", **options):
    """Run the command to its end, with `input` on a pipe."""
    reading, writing = os.pipe()
    with (
        os.fdopen(reading, "rb") as stdin,
        TemporaryFile("w+", encoding="utf-8") as stdout,
        TemporaryFile("w+", encoding="utf-8") as stderr,
        started(words, stdin, stdout, stderr, **options) as process,
    ):
        stdin.close()
        with suppress(BrokenPipeError), os.fdopen(writing, "w", encoding="utf-8") as pipe:
            pipe.write(input)
        process.wait(300)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(words, process.returncode, stdout.read(), stderr.read())


class Logpipe:
    """The command, with the flags that choose one data directory and one store."""

    def __init__(self, data_dir, *store_flags):
        self.data_dir = data_dir
        self.store_flags = store_flags

    def words(self, name, *arguments):
        store = () if name in _WITHOUT_STORE else ("--data-dir", self.data_dir, *self.store_flags)
        return [name, *map(str, (*store, *arguments))]

    def arguments(self, name, *arguments):
        """The whole line, for a test that starts a new interpreter itself."""
        return [*COMMAND, *self.words(name, *arguments)]

    def __call__(self, name, *arguments, status=0, **options):
        result = run(self.words(name, *arguments), **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert status is None or result.returncode == status, (result.returncode, result.stdout, result.stderr)
        return result

    def json(self, name, *arguments, **options):
        return json.loads(self(name, "--json", *arguments, **options).stdout)

    def parse(self, *arguments, **options):
        return [json.loads(line) for line in self("parse", *arguments, **options).stdout.splitlines()]

    def search(self, *arguments):
        return [json.loads(line) for line in self("search", "--json", "--limit", 0, *arguments).stdout.splitlines()]

    def count(self, *arguments):
        """0 also while the store does not exist yet."""
        return int(self("search", "--count", *arguments, status=None).stdout or 0)

    @contextmanager
    def running(self, *arguments, **options):
        """`logpipe run`, which must exit 0 on SIGTERM unless the test ended it. `.log()` is its standard error."""
        log = self.data_dir.with_name(f"{self.data_dir.name}-{time.time_ns()}.stderr")
        with log.open("wb") as stderr, started(self.words("run", *arguments), stderr=stderr, **options) as agent:
            agent.log = lambda: log.read_text(encoding="utf-8")
            eventually(lambda: "following" in agent.log() or agent.poll() is not None)
            assert agent.poll() is None, agent.log()
            yield agent
            if agent.returncode is None:
                agent.send_signal(signal.SIGTERM)
                assert agent.wait(60) == 0, agent.log()
            assert "Traceback" not in agent.log(), agent.log()
