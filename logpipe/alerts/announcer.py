"""After a round: works out what is news to each receiver, notes that down, and only then sends it."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from logpipe.alerts.incidents import IncidentNews
from logpipe.alerts.losses import LossNews, NodeNews
from logpipe.alerts.messages import Notice
from logpipe.alerts.receivers import Receiver
from logpipe.alerts.silence import SilenceNews
from logpipe.alerts.state import AlertFile, ReceiverState, locked_alert_file
from logpipe.answers import Answers
from logpipe.config.tables import Config
from logpipe.errors import DataDirError, UsageError
from logpipe.parsers.times import DAY_MS, iso
from logpipe.phrases import counted, listed
from logpipe.pipeline.datadir import DataDir

log = logging.getLogger(__name__)

_MOST_WAITING = 1000
_FORGOTTEN_AFTER_MS = 30 * DAY_MS
"""For a receiver that is no longer configured."""


class _News(Protocol):
    """One kind of thing to announce, as it stands now."""

    def tell(self, receiver: ReceiverState) -> Iterator[Notice]:
        """What is news to this receiver, which afterwards knows it."""


class Announcer:
    """The receivers of `[alerts]`. Making one checks their URLs."""

    def __init__(self, config: Config) -> None:
        self._config = config
        urls, allowed = config.alerts.notify, config.alerts.allow_credentials_over_http
        self._receivers = [Receiver(number, url, allowed) for number, url in enumerate(urls, 1)]

    def announce(self, answers: Answers) -> bool:
        """Call this once a round has stored its rows. False if something could not be sent, which an error says."""
        directory = DataDir(self._config)
        try:
            directory.create()
            with locked_alert_file(directory.alerts_path) as file:
                states = file.state.receivers
                receivers = {each.key(file.state.salt): each for each in self._receivers}
                own = [states.setdefault(key, ReceiverState()) for key in receivers]
                self._note_news(answers, own)
                oldest_ms = answers.now_ms - _FORGOTTEN_AFTER_MS
                file.state.receivers = {key: each for key, each in states.items() if (each.checked_ms or 0) > oldest_ms}
                file.save()
                # In threads, so that a slow receiver delays no other, and SIGTERM cannot come between send and save.
                with ThreadPoolExecutor(len(own)) as threads:
                    return all(list(threads.map(partial(_deliver, file), receivers.values(), own)))
        except DataDirError as error:
            log.error("%s", error)
            return False

    def send_test(self) -> bool:
        """It needs no store, and changes no state."""
        if not self._receivers:
            raise UsageError("there is no receiver to test; give --notify URL, or set notify under [alerts]")
        line = f"This receiver will hear of {listed(self._config.alerts.announce) or 'nothing'}."
        failures = 0
        for receiver in self._receivers:
            if problem := receiver.send([Notice("info", "This is a test message", (line,))]):
                log.error("%s did not take the test message: %s", receiver.name, problem)
                failures += 1
            else:
                log.info("sent a test message to %s", receiver.name)
        return not failures

    def _note_news(self, answers: Answers, states: Sequence[ReceiverState]) -> None:
        news = list(self._news(answers, states))
        for state in states:
            state.announced = {key: until for key, until in state.announced.items() if until > answers.now_ms}
            state.outbox = [*state.outbox, *(notice for each in news for notice in each.tell(state))][-_MOST_WAITING:]
            state.checked_ms = answers.now_ms

    def _news(self, answers: Answers, states: Sequence[ReceiverState]) -> Iterator[_News]:
        wanted = self._config.alerts.announce
        awaited = [known.last_ms for state in states for known in state.incidents if known.awaits_its_end]
        since_ms = min((answers.now_ms - round(self._config.alerts.max_age * 1000), *awaited))
        outages = answers.outages(since=iso(since_ms)).document
        if "incidents" in wanted:
            yield IncidentNews(answers, outages)
        if "nodes" in wanted:
            yield NodeNews(answers)
        if "accounting" in wanted:
            yield LossNews(answers)
        if "sources" in wanted:
            yield SilenceNews(answers, outages)


def _deliver(file: AlertFile, receiver: Receiver, state: ReceiverState) -> bool:
    if not state.outbox:
        return True
    amount = counted(len(state.outbox), "alert")
    if problem := receiver.send(state.outbox):
        log.error("%s did not take %s: %s; the next round tries again", receiver.name, amount, problem)
        return False
    state.outbox = []
    file.save()
    log.info("sent %s to %s", amount, receiver.name)
    return True
