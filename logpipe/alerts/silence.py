"""Sources that have gone silent, and those that are back. Without this, a dead agent would mean no alerts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from logpipe.alerts.messages import Notice
from logpipe.alerts.state import KnownSilence, ReceiverState
from logpipe.analysis.coverage.gaps import QUEUES
from logpipe.answers import Answers
from logpipe.phrases import minute
from logpipe.schema import HEARTBEAT
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window, milliseconds

Data = dict[str, Any]

_BLIND = "Until it is back, a fault there may raise no alert."


class SilenceNews:
    """Inputs are judged by their heartbeats. A batch system is silent once all its files on a host are stale."""

    def __init__(self, answers: Answers, outages: Data) -> None:
        self._store = answers.store
        self._silent: list[Data] = outages["silent_sources"]
        self._sources: dict[str, list[Data]] = defaultdict(list)
        stopped = {each["host"] for each in self._silent if each["kind"] == "stopped"}
        for source in (*outages["coverage"]["sources"], *(each.as_data() for each in answers.coverage(QUEUES).sources)):
            if not (source["stale"] and source["host"] in stopped):  # the agent's silence is the one piece of news
                self._sources[f"{source['dataset'].partition('.')[0]} on {source['host']}"].append(source)

    def tell(self, receiver: ReceiverState) -> Iterator[Notice]:
        yield from self._of_inputs(receiver)
        yield from self._of_files(receiver)

    def _of_inputs(self, receiver: ReceiverState) -> Iterator[Notice]:
        known = {(each.host, each.input): each for each in receiver.silent_inputs}
        receiver.silent_inputs = [KnownSilence.model_validate(each) for each in self._silent]
        for each in self._silent:
            before = known.pop((each["host"], each["input"]), None)
            if not before or before.kind != each["kind"]:
                name = f"{each['input']} on {each['host']}"
                headline = f"Input {name} {'is failing' if each['kind'] == 'failing' else 'has gone silent'}"
                yield Notice("failure", headline, (f"Input {name}: {each['problem']}.", _BLIND))
        for before in filter(self._is_heard_again, known.values()):
            name = f"{before.input} on {before.host}"
            yield Notice("success", f"Input {name} is back", (f"The heartbeats of {name} report no fault.",))

    def _is_heard_again(self, known: KnownSilence) -> bool:
        """An input also leaves the list of silent ones when it is retired, or its heartbeats are deleted."""
        later = Window(0 if known.kind == "ahead" else milliseconds(known.last_heartbeat) + 1).so_far().on()
        own = Equals("host.name", known.host), Equals("heartbeat.input", known.input)
        return newest(self._store, where((HEARTBEAT,), later, *own)) is not None

    def _of_files(self, receiver: ReceiverState) -> Iterator[Notice]:
        """Files that were never seen fresh are a backfill."""
        for name, sources in sorted(self._sources.items()):
            was_writing, is_writing = receiver.is_writing.get(name), not all(each["stale"] for each in sources)
            line = f"The newest event of {name} is of {minute(max(milliseconds(e['newest']) for e in sources))} UTC."
            if was_writing and not is_writing:
                advice = "Check that its logs and listings are still written and collected."
                yield Notice("failure", f"Source {name} has gone silent", (line, advice, _BLIND))
            elif was_writing is False and is_writing:
                yield Notice("success", f"Source {name} is back", (line,))
            if is_writing or was_writing:
                receiver.is_writing[name] = is_writing
