"""The sender in-process, on a real state and a real embedded store whose answers a test can overrule."""

import threading
from collections import Counter
from contextlib import closing, contextmanager

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.delivery import sender, spool
from logpipe.delivery.bulk import pause_after
from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.receipts import Receipts
from logpipe.delivery.sender import Sender
from logpipe.delivery.spool import Spool
from logpipe.delivery.state import State
from logpipe.errors import StoreUnavailableError
from logpipe.pipeline.deduplication import Deduplicator
from logpipe.stores.base import Outcome, Verdict
from logpipe.stores.embedded.store import EmbeddedStore
from tests.support.elastic import EVERYTHING, event

MONTHS = ("2026.03", "2026.04")


def writes_of(ids):
    step = st.tuples(st.sampled_from(["create", "index", "delete"]), st.sampled_from(MONTHS), st.sampled_from(ids))
    return st.lists(step, max_size=25).map(
        lambda steps: [
            event(month + id_, {"message": f"version {number}"}, action=action, month=month)
            for number, (action, month, id_) in enumerate(steps)
        ]
    )


class Overruled(EmbeddedStore):
    """`rule(write)` gives a verdict in place of the write, or None. `loses_reply()` fails an applied request."""

    def __init__(self, path, rule, loses_reply=lambda: False):
        super().__init__(path)
        self._rule, self._loses_reply = rule, loses_reply

    def write(self, writes):
        verdicts = [self._rule(write) for write in writes]
        applied = iter(super().write([write for write, verdict in zip(writes, verdicts, strict=True) if not verdict]))
        if self._loses_reply():
            raise StoreUnavailableError("reset")
        return [Outcome(verdict, "overruled") if verdict else next(applied) for verdict in verdicts]


class Overlapping(Overruled):
    """Takes two writes at once, as a server does, and lets the later one overtake the earlier if it can."""

    overlaps_writes = True
    timeout = 0.005

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.overtaken = 0
        self._turns = threading.Condition()
        self._begun = self._ended = 0

    def write(self, writes):
        with self._turns:
            self._begun += 1
            if self._begun - self._ended == 1:
                self.overtaken += self._turns.wait(self.timeout)
            try:
                return super().write(writes)
            finally:
                self._ended += 1
                self._turns.notify()


def effect(writes, start=()):
    documents = dict(start)
    for write in writes:
        if write.action == "delete":
            documents.pop(write.id, None)
        elif write.action == "index" or write.id not in documents:
            documents[write.id] = orjson.loads(write.body)["message"]
    return documents


def contents(store):
    return {document["event.id"]: document["message"] for document in store.search(EVERYTHING)}


@pytest.fixture(scope="module", autouse=True)
def small_requests_and_no_pauses():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "_BATCH_WRITES", 4)
        patch.setattr(spool, "_REQUEST_WRITES", 2)
        patch.setattr(sender, "pause_after", lambda *_: 0)
        yield


@contextmanager
def delivering(store, writes):
    with closing(State(None)) as state, closing(store):
        with state.transaction():
            Spool(state).add(spool.pack(writes))
        receipts = Receipts(state, store, Receipts.start_anew(state, store.name))
        carrier = Sender(state, store, Deduplicator(store), receipts)
        carrier.start()
        try:
            yield carrier, state
        finally:
            assert carrier.stop()


@pytest.mark.parametrize(("needs_operator", "first", "longest"), [(False, 0.1, 10), (True, 1, 30)])
def test_pauses_double_up_to_a_bound_and_are_jittered_by_half(needs_operator, first, longest):
    pauses = [pause_after(failures, needs_operator, 1) for failures in (1, 2, 3, 30, 10**6)]
    assert pauses == [first, 2 * first, 4 * first, longest, longest]
    assert [pause_after(30, needs_operator, chance) / longest for chance in (0, 0.5, 1)] == [0.5, 0.75, 1]


@given(writes_of("abc"), writes_of("abc"))
def test_writes_of_one_document_in_one_request_have_the_effect_of_all_of_them(tmp_path_factory, earlier, writes):
    with closing(EmbeddedStore(tmp_path_factory.mktemp("store") / "store.db")) as store:
        store.prepare()
        for request in (earlier, writes):
            assert len(Deduplicator(store)(request)) == len(request)
        assert contents(store) == effect(writes, effect(earlier))


@pytest.mark.parametrize(("kind", "ids"), [(Overruled, "abc"), (Overlapping, "abcdefghij")])
@given(
    st.data(), st.lists(st.sampled_from([None, Verdict.RETRY, Verdict.BLOCKED])), st.lists(st.booleans(), max_size=4)
)
def test_no_series_of_faults_changes_the_result_or_the_counters(tmp_path_factory, kind, ids, data, verdicts, resets):
    writes = data.draw(writes_of(ids))
    verdicts, resets = iter(verdicts), iter(resets)
    path = tmp_path_factory.mktemp("store") / "store.db"
    store = kind(path, lambda _: next(verdicts, None), lambda: next(resets, False))
    with delivering(store, writes) as (carrier, state):
        assert carrier.drain(60)
        counters = state.counters()
    assert contents(store) == effect(writes)
    assert counters["stored"] + counters["duplicate"] == sum(write.action != "delete" for write in writes)
    assert counters["spool_writes"] == counters["spool_bytes"] == 0


@pytest.mark.parametrize(("second", "overtakes"), [("efgh", True), ("efga", False)])
def test_a_parcel_is_sent_early_only_if_it_names_other_documents(tmp_path, second, overtakes):
    store = Overlapping(tmp_path / "store.db", lambda _: None)
    store.timeout = 60 if overtakes else 0.2
    writes = [
        event(id_, {"message": f"version {number}"}, action="index") for number, id_ in enumerate("abcd" + second)
    ]
    with delivering(store, writes) as (carrier, _):
        assert carrier.drain(120)
    assert (store.overtaken, contents(store)) == (overtakes, effect(writes))


def test_years_of_backlog_go_a_few_indices_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BATCH_WRITES", 100)
    writes = [event(f"{year}{id_}", month=f"{year}.01") for id_ in "ab" for year in range(2000, 2020)]
    store, requests = Overruled(tmp_path / "store.db", lambda _: None), []
    write = store.write
    store.write = lambda sent: requests.append({each.month for each in sent}) or write(sent)
    with delivering(store, writes) as (carrier, state):
        assert carrier.drain(60)
        assert state.counters()["stored"] == 40
    assert list(map(len, requests)) == [8, 8, 4]


@pytest.mark.parametrize("verdict", [Verdict.BLOCKED, Verdict.RETRY], ids=lambda verdict: verdict.name)
def test_a_spool_too_long_for_one_pause_is_still_delivered_past_a_failing_index(tmp_path, verdict):
    reached = threading.Event()

    def rule(write):
        return verdict if write.month == MONTHS[0] else reached.set()

    writes = [*(event(f"held{number}") for number in range(100)), event("free", month=MONTHS[1])]
    with delivering(Overruled(tmp_path / "store.db", rule), writes):
        assert reached.wait(60)


@pytest.mark.parametrize(
    ("rejected", "later", "kept"),
    [
        ("create", "create", False),
        ("create", "delete", False),
        ("index", "index", False),
        ("index", "create", True),
        ("delete", "create", False),
    ],
)
def test_a_letter_is_dropped_when_its_replay_would_undo_a_later_write(tmp_path, rejected, later, kept):
    first = "delete" if rejected == "create" else "create"
    filler = [event(f"filler{number}") for number in range(3)]  # gives each write a request of its own
    writes = [write for action in (first, rejected, later) for write in (event("x", action=action), *filler)]
    seen = Counter()

    def reject_the_second(write):
        seen[write.id] += 1
        return Verdict.REJECTED if (write.id, seen[write.id]) == ("x", 2) else None

    with delivering(Overruled(tmp_path / "store.db", reject_the_second), writes) as (carrier, state):
        assert carrier.drain(60)
        assert [letter.write.action for letter in DeadLetters(state)] == [rejected] * kept
