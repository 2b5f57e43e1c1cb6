"""`check`: would an agent with these settings work, and answer the questions that it is there for?"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Literal

from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.errors import LogpipeError
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.health.files import open_inspector
from logpipe.pipeline.poller import lasting_problem, note_name, trial
from logpipe.tail.inputs import Input

Finding = tuple[Literal["ok", "warning", "error"], str]

_SECONDS_BETWEEN_TRIES = 2
_HOLD_SOURCES = {"htcondor.userlog", "htcondor.queue", "htcondor.classad"}


def run_checks(config: Config, inputs: Sequence[Input]) -> Iterator[Finding]:
    said = set()  # wrong settings of the server stop more than one check
    for findings in (_settings(config), _data_dir(config), _inputs(config, inputs), _store(config)):
        try:
            yield from findings
        except LogpipeError as error:
            if str(error) not in said:
                yield "error", str(error)
            said.add(str(error))


def _settings(config: Config) -> Iterator[Finding]:
    load_rules(config.holds.rules)
    yield "ok", "the settings are valid"
    if config.elasticsearch.insecure_skip_tls_verify:
        yield "warning", "the server's certificate is not verified (elasticsearch.insecure_skip_tls_verify)"
    if not config.privacy.redact_secrets:
        yield "warning", "passwords and tokens in logs are stored as they are (privacy.redact_secrets)"


def _data_dir(config: Config) -> Iterator[Finding]:
    path = DataDir(config).path
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield "error", f"the data directory {path} cannot be written by this user"
        return
    yield "ok", f"the data directory {path} can be {'written' if nearest == path else 'created'}"
    if (free := shutil.disk_usage(nearest).free) < config.spool.max_size:
        yield "warning", f"{path} has {free >> 20} MiB free, which is less than spool.max_size"


def _inputs(config: Config, inputs: Sequence[Input]) -> Iterator[Finding]:
    if not inputs:
        yield "warning", "no inputs: give a path, or add an [[input]] to the config"
    formats_of: dict[str, set[str]] = {}
    with open_inspector(config) as inspector:
        for source in inputs:
            if source.is_polled:
                agent_runs = DataDir(config).agent_pid() is not None
                yield from _polled(source, inspector.state.note(note_name(source)), agent_runs)
                # An empty queue shows no format.
                formats_of.setdefault(source.host, set()).update(
                    _HOLD_SOURCES if any("condor_" in word for word in source.config.command) else ()
                )
                continue
            formats: Counter[str] = Counter()
            for file in inspector.of_one(source, inputs):
                if file.state == "failed":
                    yield "error", f"{file.path}: {file.reason}"
                elif file.format:
                    formats[file.format] += 1
            if formats:
                yield "ok", f"{source.name}: " + ", ".join(f"{files} {name}" for name, files in sorted(formats.items()))
            else:
                yield "warning", f"{source.name}: no file of a known format yet"
            formats_of.setdefault(source.host, set()).update(formats)
    for host, names in formats_of.items():
        if "htcondor.gridmanager" in names and not names & _HOLD_SOURCES:
            yield (
                "warning",
                f"{host} has a GridmanagerLog but no source of holds, and by default that log shows none: "
                "set HTCondor's EVENT_LOG and read that file too, or save `condor_q -allusers -json` at intervals",
            )


def _polled(source: Input, agents_last_run: dict[str, Any] | None, agent_runs: bool) -> Iterator[Finding]:
    """Try a command or URL. An agent has another environment than this process, so its last runs count too."""
    config = source.config
    if config.command and not shutil.which(config.command[0]):
        yield "error", f"{source.name}: {config.command[0]} is not an executable, here or on PATH"
        return
    outcome = trial(source)
    if first_problem := outcome["problem"]:
        time.sleep(_SECONDS_BETWEEN_TRIES)
        outcome = trial(source)
    if outcome["problem"]:
        yield "error", f"{source.name}: failed twice: {outcome['problem']}"
    elif problem := lasting_problem(agents_last_run):
        # With no agent, nothing renews that verdict, so it may be of a fault that has been mended.
        yield "error" if agent_runs else "warning", f"{source.name}: works here, but in the agent {problem}"
    elif first_problem:
        yield "warning", f"{source.name}: worked only at the second try: {first_problem}"
    else:
        yield "ok", f"{source.name}: gives {outcome.get('format', 'an empty listing')}, every {config.interval:g} s"


def _store(config: Config) -> Iterator[Finding]:
    with closing(open_store(config)) as store:
        yield "ok", store.describe()
