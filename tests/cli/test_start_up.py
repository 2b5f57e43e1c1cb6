"""A command imports only what its own work needs. Each test starts a new interpreter, as an operator does."""

import pytest

from tests.support.logs import USERLOG, write

OF_A_SERVER = {"elastic_transport", "urllib3"}
OF_THE_AGENT = {"watchdog", "prometheus_client"}
OF_OUTPUT = {"jinja2", "rich"}
OF_READING = {"logpipe.tail"}
OF_ANALYSIS = {"logpipe.analysis"}
OF_VERDICTS = {f"logpipe.analysis.{name}" for name in ("accounting", "coverage", "outages", "queues")}
OF_ANY_WORK = {"logpipe.config", "logpipe.parsers", "logpipe.stores"}


@pytest.mark.parametrize(
    ("words", "needless"),
    [
        (["ingest", "--help"], OF_READING | OF_ANALYSIS | OF_ANY_WORK),
        (["ingest", "."], OF_ANALYSIS),
        (["search"], OF_READING | OF_VERDICTS),
        (["holds"], OF_READING),
    ],
    ids=["--help", "ingest", "search", "holds"],
)
def test_a_command_imports_nothing_of_the_others(logpipe, logs, words, needless):
    logpipe("ingest", write(logs / USERLOG.name, USERLOG(0)))
    listing = logpipe(*words, cwd=logs, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in listing.splitlines()}
    assert "logpipe.cli.main" in imported
    assert imported & (needless | OF_A_SERVER | OF_THE_AGENT | OF_OUTPUT) == set()
