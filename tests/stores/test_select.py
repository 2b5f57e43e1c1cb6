"""The reads that analyses use: a few fields of each match, each combination of values, and lists of jobs."""

from collections import Counter, defaultdict

import pytest

from logpipe.parsers.times import iso
from logpipe.stores.base import ORDER_FIELDS
from logpipe.stores.elastic import aggregation
from logpipe.stores.query import FIRST, LAST, AllOf, AnyOf, Bucket, Equals, Every, Metric, Not, OneOf, Query, Range
from logpipe.stores.window import milliseconds
from tests.stores.documents import DATASET, NINE_MS, document, fill, hits, query

HOUR = 3_600_000
OTHER = "htcondor.classad"
LONG_ID = "9" * 70


def event(number):
    fields = {
        "event.dataset": OTHER if number % 5 == 0 else DATASET,
        "job.id": LONG_ID if number == 77 else f"{number % 90}.0",
        "ce.host": f"ce{number % 3}.example.org" if number % 4 else None,
        "user.name": "Größe" if number % 7 else None,
        "log.offset": number % 6 if number % 11 else None,
        "hold.code": -number if number % 2 else None,
        "hold.reason": "very long " * 1000 if number == 40 else f"reason\n{number}" if number % 3 else None,
        "job.start_time": iso(NINE_MS + number * HOUR + 7),
        "message": f'says "user.name":"Größe" {number}' if number % 100 == 0 else None,
    }
    # Several at each time, over three months.
    at = NINE_MS + number // 4 * 9 * HOUR + number // 4 % 2 * 123
    return document(f"{number:03}", {name: value for name, value in fields.items() if value is not None}, at)


EVENTS = [event(number) for number in range(700)]


@pytest.fixture(scope="module")
def filled(new_store, place):
    with new_store(place) as store:
        fill(store, EVENTS)
        yield store


def where(*conditions):
    return Query((DATASET, OTHER), AllOf(conditions))


def only(documents, fields):
    return [{name: each[name] for name in fields if name in each} for each in documents]


@pytest.mark.parametrize("text", ["", "ce.host:ce1.example.org", "hold.code:<-600", "user.name:nobody"])
@pytest.mark.parametrize(
    "fields", [(), ("job.id", "ce.host", "user.name", "hold.code", "job.start_time"), ("hold.reason",), ("message",)]
)
def test_select_gives_the_fields_and_the_order_of_a_search(filled, text, fields):
    promised = (*ORDER_FIELDS, *fields)
    assert only(filled.select(query(text), fields), promised) == only(filled.search(query(text)), promised)


def ms(time):
    return time and milliseconds(time)


def by_hand(events, key):
    groups = defaultdict(list)
    for each in events:
        groups[key(each)].append(each)
    for value, own in groups.items():
        times, codes = [ms(each["@timestamp"]) for each in own], [e["hold.code"] for e in own if "hold.code" in e]
        yield Bucket(value, len(own), (min(times), max(times), sum(codes), max(codes, default=None)))


METRICS = (FIRST, LAST, Metric("sum", "hold.code"), Metric("max", "hold.code"))


@pytest.mark.parametrize("buckets", [100, aggregation.MAX_BUCKETS])
def test_aggregate_counts_each_combination_for_a_list_of_jobs(filled, monkeypatch, buckets):
    monkeypatch.setattr(aggregation, "MAX_BUCKETS", buckets)
    jobs = OneOf("job.id", (*(f"{number}.0" for number in range(30)), LONG_ID))
    fields = ("event.dataset", "ce.host", "user.name", "job.queue")
    theirs = [each for each in EVENTS[8:] if each["job.id"] in jobs.values]
    found = list(filled.aggregate(where(Range("@timestamp", EVENTS[8]["@timestamp"])), (*fields, jobs), METRICS))
    assert Counter(found) == Counter(by_hand(theirs, lambda each: tuple(map(each.get, (*fields, "job.id")))))
    assert len(found) > len(jobs.values)


@pytest.mark.parametrize("field", ["@timestamp", "job.start_time", "job.end_time"])
def test_aggregate_counts_by_time_across_pages_and_months(filled, monkeypatch, field):
    monkeypatch.setattr(aggregation, "MAX_BUCKETS", 20)
    span = 50 * HOUR

    def key(each):
        return each.get(field) and ms(each[field]) // span * span, each.get("log.offset")

    assert Counter(filled.aggregate(where(), (Every(span, field), "log.offset"), METRICS)) == Counter(
        by_hand(EVENTS, key)
    )


def test_what_is_not_stored_gives_nothing(filled):
    for nothing in (Query(("lsf.job",), AllOf()), Query((), AllOf()), where(Equals("job.id", "none"))):
        assert list(filled.select(nothing, ("hold.reason",))) == []
        assert list(filled.aggregate(nothing, ("ce.host",))) == []
    assert list(filled.aggregate(where(), ("ce.host", OneOf("job.id", ())))) == []


@pytest.mark.parametrize("more", [(), (LONG_ID,), (LONG_ID[:-1] + "8",)], ids=["short", "long", "nearly"])
@pytest.mark.parametrize("count", [1, 1200])
def test_a_list_of_jobs_finds_each_of_their_events_once(filled, count, more):
    ids = (*(f"{number * 2}.0" for number in range(count)), "0.0", *more)
    at_ce = Equals("ce.host", "ce2.example.org")
    for wanted, chosen in [
        (where(OneOf("job.id", ids)), lambda each: each["job.id"] in ids),
        (where(OneOf("job.id", ids), at_ce), lambda each: each["job.id"] in ids and each.get("ce.host") == at_ce.value),
        (where(Not(OneOf("job.id", ids))), lambda each: each["job.id"] not in ids),
    ]:
        expected = [each["event.id"] for each in filled.search(where()) if chosen(each)]
        assert hits(filled, wanted) == [each["event.id"] for each in filled.select(wanted, ())] == expected
        assert [each["event.id"] for each in filled.search(wanted, 3)] == expected[:3]
        assert filled.count(wanted) == len(list(filled.scan(wanted))) == len(expected)


def test_a_list_of_values_is_the_same_as_alternatives(filled):
    names = ("ce0.example.org", "ce1.example.org")
    alternatives = AnyOf(tuple(Equals("ce.host", name) for name in names))
    assert hits(filled, where(OneOf("ce.host", names))) == hits(filled, where(alternatives)) != []
    assert hits(filled, where(Not(OneOf("ce.host", names)))) == hits(filled, where(Not(alternatives))) != []


def test_text_that_looks_like_a_field_is_none(filled):
    nameless = [each["event.id"] for each in EVENTS if "user.name" not in each]
    assert "000" in nameless
    assert sorted(hits(filled, where(Not(Equals("user.name", "Größe"))))) == nameless


@pytest.mark.parametrize(
    ("field", "values", "counts"),
    [
        ("job.exec_hosts", [["a", "b", "a"], ["b", "c" * 9000], []], {"a": 1, "b": 2, None: 2}),
        ("job.cores", [0, 2**53 + 1, 0], {0: 2, 2**53 + 1: 1, None: 1}),
        ("job.wall_seconds", [2, 2.0, 0.1], {2.0: 2, 0.1: 1, None: 1}),
        ("yarn.queue.leaf", [True, False, False], {True: 1, False: 2, None: 1}),
        ("hold.reason.keyword", ["No Disk", "no disk", "x " * 9000], {"No Disk": 1, "no disk": 1, None: 2}),
    ],
)
def test_aggregate_gives_the_same_keys_for_each_type_of_field(store, field, values, counts):
    name = field.removesuffix(".keyword")
    fill(store, [document("none", {}), *(document(str(at), {name: value}) for at, value in enumerate(values))])
    found = {repr(group.key[0]): group.documents for group in store.aggregate(where(), (field,))}
    assert found == {repr(key): count for key, count in counts.items()}
