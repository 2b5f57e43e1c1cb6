"""The soak's zeros mean something only if it can count faults."""

from benchmarks.soaking.records import KINDS, kind_of, tally


def test_the_soak_counts_lost_repeated_and_torn_records(logpipe, logs):
    for number in (1, 2, 3, 4, 4, 6, 7, 8, 9, 10):
        kind = kind_of(number)
        (logs / kind.file_name).parent.mkdir(exist_ok=True)
        with (logs / kind.file_name).open("a") as file:
            file.write(kind.record(number).text[: -4 if number == 10 else None])
    result = tally(logpipe.parse(*(logs / kind.file_name for kind in KINDS)), written=10)
    assert (result.found, result.lost, result.repeated) == (10, [5, 10], [4])
    assert [event["job.id"] for event in result.stray] == ["10.0"]
