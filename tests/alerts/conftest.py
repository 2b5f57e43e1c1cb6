import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from logpipe.alerts.announcer import Announcer
from logpipe.answers import Answers
from logpipe.config.tables import Config
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.ingestion import ingest
from logpipe.tail.inputs import choose_inputs, resolve
from tests.analysis.condor import HOST
from tests.analysis.outage_days import at
from tests.support.inbox import Inbox


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


class Site:
    """Logs of 2026-03-10 in an embedded store, and rounds of alerts at any hour since that day began."""

    def __init__(self, folder, inbox):
        self.folder, self.inbox, self.settings = folder, inbox, {}

    @property
    def config(self):
        alerts = {"notify": [self.inbox.apprise_url], "announce": ["incidents"]} | self.settings
        return Config(data_dir=self.folder / "data", timezone="UTC", alerts=alerts)

    def log(self, *lines, host=HOST, name="GridmanagerLog.pilot", anew=False):
        (path := self.folder / host / name).parent.mkdir(exist_ok=True)
        with path.open("w" if anew else "a") as file:
            file.writelines(lines)
        inputs = [resolve(each, host) for each in choose_inputs(self.config, [path], {"host": host})]
        assert ingest(self.config, inputs).is_complete

    def round(self, hours, is_sent=True):
        """The messages of one round. Each has a new `Announcer`, as after a restart."""
        with closing(open_store(self.config)) as store:
            answers = Answers(store, self.config)
            answers.now_ms = at(hours)
            assert Announcer(self.config).announce(answers) == is_sent
        return self.inbox.take()

    def titles(self, hours):
        return [message.partition("\n")[0].removeprefix("logpipe: ") for message in self.round(hours)]


@pytest.fixture
def site(tmp_path, inbox):
    return Site(tmp_path, inbox)


@pytest.fixture
def ping(logs):
    """Appends a line of some minutes ago to a GridmanagerLog."""

    def write(minutes, state, ce="ce01.example.org"):
        with (logs / "GridmanagerLog.pilot").open("a") as file:
            stamp = datetime.fromtimestamp(time.time() - minutes * 60, UTC)
            print(f"{stamp:%m/%d/%y %H:%M:%S} [77] resource {ce} is {state}", file=file)

    return write
