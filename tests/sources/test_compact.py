"""The collections that stand in for `set` and `sorted` in huge folders."""

import os
import random

import pytest

from logpipe.sources.compact import Seen, in_order


def test_seen_answers_as_a_set_does():
    chance, seen, model = random.Random(0), Seen(), set()
    for _ in range(50_000):
        member = ("job", chance.randrange(30_000))
        assert (member in seen) == (member in model) != seen.add(member)
        model.add(member)


@pytest.mark.parametrize("count", [0, 1, 19_999, 20_000, 20_001, 45_000])
def test_names_of_any_bytes_come_in_the_order_of_sorted(count):
    chance = random.Random(count)
    names = [os.fsdecode(chance.randbytes(6).replace(b"\0", "ë".encode())) for _ in range(count)]
    assert list(in_order(names)) == sorted(names)
