"""Finds the nodes on which jobs fail far more than the same users' jobs do elsewhere at that time.

Each run on a node has a chance of failing, which its peers on other nodes give. A failure that was unlikely adds to
the node's score, and a job that does well takes from it. A stretch of runs whose score passes a limit is an episode.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count, pairwise
from statistics import fmean, median
from typing import NamedTuple

from logpipe.analysis.jobs.nodes import ADDRESS
from logpipe.analysis.rates.naming import Node
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.table import IS_BAD, NODE_FATE, NODE_START, QUICK, RunTable, marked

_LEAST_FAILURES = 4
_FAR_MORE = 2.5
_RARITY = 7
"""Chance alone gives a pool of any size a suspect about once in e to the power of this."""
_BROKEN_RATES = (0.9, 0.35)
"""The shares of failures that are tested for: a node that is broken, and one that is unreliable."""
_EXPLAINED = 0.5
"""A job with that chance of failing says nothing about its node."""
_NEAR_PLACES, _WIDE_RUNS = 12, 256
_MOST_SCREENING_RATE = 0.1
_ONE_USER = 0.8
_SAME_TIME_SECONDS = 120

_IS_JUDGED = marked(
    lambda fate, marks: marks & NODE_START if fate is Fate.RUNNING else fate is not Fate.ENDED and marks & NODE_FATE
)
_HAS_STARTED = marked(lambda _, marks: marks & NODE_START)

_Group = tuple[str | None, str | None]
"""A site and a user."""


class _Trouble(NamedTuple):
    """A way of failing that is judged by itself, since what is rare says more."""

    marks: bytes
    least_rate: float


_ANY = _Trouble(IS_BAD, 0.02)
_TROUBLES = (
    _ANY,
    _Trouble(marked(lambda _, marks: marks & QUICK), 0.005),
    _Trouble(marked(lambda fate, _: fate is Fate.HELD), 0.005),
)


class Suspicion(NamedTuple):
    """The latest episode of a node. Runs are given by their places in the table, in the order of their starts."""

    node: Node
    runs: list[int]
    expected: float
    """How many of them would have failed or been held on other nodes."""
    later: list[int]


class _Episode(NamedTuple):
    """Some of a node's runs in a row, as places in the order of starts."""

    score: float
    runs: Sequence[int]


def find_suspects(table: RunTable, nodes: Mapping[int, tuple[Node, ...]]) -> list[Suspicion]:
    """The strongest first. A failed job on several nodes is put down to the one with the most evidence."""
    pool = _Pool(table, nodes)
    found = {node: episodes for node in pool.judged_nodes() if (episodes := pool.episodes(node, ()))}
    scores = {node: max(each.score for each in episodes) for node, episodes in found.items()}
    blamed: dict[int, float] = {}
    suspects = []
    for node in sorted(found, key=lambda node: (-scores[node], node.name, node.site or "")):
        taken = {run for each in found[node] for run in each.runs if blamed.get(run, 0) > scores[node]}
        if episodes := pool.episodes(node, taken) if taken else found[node]:
            blamed = {run: scores[node] for each in episodes for run in each.runs} | blamed
            last = max(episodes, key=lambda each: each.runs[-1])
            best = max((each for each in episodes if each.runs[-1] >= last.runs[0]), key=lambda each: each.score)
            suspects.append(pool.suspicion(node, best))
    return suspects


class _Pool:
    """The runs that can speak for or against a node. A run is known by its place in the order of their starts."""

    def __init__(self, table: RunTable, nodes: Mapping[int, tuple[Node, ...]]) -> None:
        self._table = table
        numbers: dict[tuple[Node, ...], int] = {(): 0}
        spot_of = {place: numbers.setdefault(its, len(numbers)) for place, its in nodes.items()}
        spots = [spot_of[place] for place in table.place]
        judged = [at for at in compress(count(), table.flags(_IS_JUDGED)) if spots[at]]
        judged.sort(key=table.start.__getitem__)
        self._rows = array("i", judged)
        self._spots = [spots[at] for at in judged]
        """Equal for runs on the same nodes."""
        marks = bytes(map(table.marks.__getitem__, judged))
        self._bad = {trouble: marks.translate(trouble.marks) for trouble in _TROUBLES}
        by_spot = _grouped(self._spots)
        self._spots_of: dict[Node, set[int]] = defaultdict(set)
        for its, spot in numbers.items():
            for node in its if spot in by_spot else ():
                self._spots_of[node].add(spot)
        self._runs = {
            node: by_spot[min(own)] if len(own) == 1 else array("i", sorted(chain(*map(by_spot.__getitem__, own))))
            for node, own in self._spots_of.items()
        }
        self._own_marks = {node: bytes(map(marks.__getitem__, runs)) for node, runs in self._runs.items()}
        self._limit = math.log(max(len(judged), 1000)) + _RARITY
        self._near = min(_NEAR_PLACES, max(len(self._runs) // 2, 1))
        self._known: dict[tuple[object, ...], tuple[int, int, float, int]] = {}
        """The rates that were last worked out for one node, each with the span of peers for which it will do."""
        self._good_spots: dict[int, set[int]] = {}
        self._stretches = {
            (node, trouble): list(self._screened(node, trouble)) for node in self._runs for trouble in _TROUBLES
        }

    def judged_nodes(self) -> list[Node]:
        """Where the logs give addresses, a name that only hold reasons give has none of its node's good runs."""
        started = {node for node, marks in self._own_marks.items() if 1 in marks.translate(_HAS_STARTED)}
        by_address = 2 * sum(bool(ADDRESS.fullmatch(node.name)) for node in started) > len(started)
        return [node for node in self._runs if node in started or not by_address]

    def episodes(self, node: Node, taken: Collection[int]) -> list[_Episode]:
        self._known.clear()
        found = []
        for trouble in _TROUBLES:
            bad = self._bad[trouble]
            for stretch in self._stretches[node, trouble]:
                chances = self._chances(node, [run for run in stretch if run not in taken], trouble)
                runs = list(chances)
                for rate in _BROKEN_RATES:
                    for first, end, score in _rises(
                        (_weight(bad[run], chances[run], rate) for run in runs), self._limit
                    ):
                        failed = [run for run in runs[first:end] if bad[run]]
                        due = sum(chances[run] for run in runs[first:end])
                        if len(failed) >= max(_LEAST_FAILURES, _FAR_MORE * due) and not self._is_users(node, failed):
                            found.append(_Episode(score, runs[first:end]))
        return found

    def suspicion(self, node: Node, episode: _Episode) -> Suspicion:
        self._known.clear()
        own = self._runs[node]
        first, end = bisect_left(own, episode.runs[0]), bisect_right(own, episode.runs[-1])
        expected = sum(self._rate(self._peers(run), run, node, _ANY, _WIDE_RUNS)[0] for run in own[first:end])
        runs, later = ([self._rows[run] for run in part] for part in (own[first:end], own[end:]))
        return Suspicion(node, runs, expected, later)

    def _screened(self, node: Node, trouble: _Trouble) -> Iterator[Sequence[int]]:
        """The stretches that would be episodes if every job had the same low chance. Few are, and this is quick."""
        own = self._own_marks[node].translate(trouble.marks)
        if own.count(1) < _LEAST_FAILURES:
            return
        failed, chance = list(compress(count(), own)), self._low_rates[trouble]
        spans = []
        for rate in _BROKEN_RATES:
            up, down = _weight(1, chance, rate), _weight(0, chance, rate)
            weights = [up] * (2 * len(failed) - 1)
            weights[1::2] = [down * (after - before - 1) for before, after in pairwise(failed)]
            spans += [(failed[first // 2], failed[end // 2]) for first, end, _ in _rises(weights, self._limit)]
        joined: list[list[int]] = []
        for first, last in sorted(spans):
            if joined and first <= joined[-1][1]:
                joined[-1][1] = max(joined[-1][1], last)
            else:
                joined.append([first, last])
        yield from (self._runs[node][first : last + 1] for first, last in joined)

    @cached_property
    def _low_rates(self) -> dict[_Trouble, float]:
        """Half of what the middle node has."""
        rates = {}
        for trouble in _TROUBLES:
            usual = median(own.translate(trouble.marks).count(1) / len(own) for own in self._own_marks.values())
            rates[trouble] = min(max(usual / 2, trouble.least_rate), _MOST_SCREENING_RATE)
        return rates

    def _chances(self, node: Node, runs: list[int], trouble: _Trouble) -> dict[int, float]:
        """Without the runs that were likely to fail anyway. A batch that did well on no other node fails only once."""
        chances: dict[int, float] = {}
        unproven: set[int] = set()
        for run in runs:
            peers, batch = self._peers(run), self._batch(run)
            chance = self._rate(peers, run, node, trouble, self._near)[0]
            if chance >= _EXPLAINED:
                continue
            if self._bad[trouble][run] and not self._is_proven(batch, node):
                if id(batch) in unproven:
                    continue
                unproven.add(id(batch))
            in_batch, others = self._rate(batch, run, node, trouble, self._near)
            wide, seen = self._rate(peers, run, node, trouble, _WIDE_RUNS)
            chance = max(chance, wide, 1 / (seen + 2), in_batch * others / (others + 1), trouble.least_rate)
            if chance < _EXPLAINED:
                chances[run] = chance
        return chances

    def _rate(self, peers: Sequence[int], run: int, node: Node, trouble: _Trouble, least: int) -> tuple[float, int]:
        """How often the peers nearest in time failed on other nodes, and how many they are.

        Each node has one voice, or a black hole would speak for the whole pool.
        """
        at, key = bisect_left(peers, run), (id(peers), trouble, least)
        if (known := self._known.get(key)) and known[0] <= at <= known[1]:
            return known[2:]
        own, reach = self._spots_of[node], least // 2 + 1
        while True:
            near = peers[max(at - reach, 0) : at + reach + 1]
            spots = list(map(self._spots.__getitem__, near))
            runs = {spot: amount for spot, amount in Counter(spots).items() if spot not in own}
            if len(near) == len(peers) or (len(runs) >= self._near and sum(runs.values()) >= least):
                break
            reach *= 2
        failed = Counter(compress(spots, map(self._bad[trouble].__getitem__, near)))
        rate = sum(amount / runs[spot] for spot, amount in failed.items() if spot in runs) / max(len(runs), 1)
        self._known[key] = at, len(peers) if len(near) == len(peers) else at + reach // 4, rate, sum(runs.values())
        return rate, sum(runs.values())

    def _is_users(self, node: Node, failed: list[int]) -> bool:
        """Whether the failures are one user's, whose jobs did no better on the other nodes that got some just then."""
        [(group, amount)] = Counter(map(self._group, failed)).most_common(1)
        proven = sum(self._is_proven(self._batch(run), node) for run in failed)
        if amount < _ONE_USER * len(failed) or 2 * proven > len(failed):
            return False
        # An everyday failure of hours before can have joined the episode, so its core is judged too.
        edge = len(failed) // 4
        whole, core = (self._meanwhile(group, node, each) for each in (failed, failed[edge : len(failed) - edge]))
        return group[1] is not None if whole is None else max(whole, core or 0) >= _EXPLAINED

    def _meanwhile(self, group: _Group, node: Node, runs: list[int]) -> float | None:
        """How often the group's jobs that started elsewhere during these runs failed. Each node has one voice."""
        peers, bad = self._by_group[group], self._bad[_ANY]
        first = bisect_left(peers, self._start(runs[0]) - _SAME_TIME_SECONDS, key=self._start)
        end = bisect_right(peers, self._start(runs[-1]) + _SAME_TIME_SECONDS, key=self._start)
        elsewhere: dict[int, list[int]] = defaultdict(list)
        for run in peers[first:end]:
            if self._spots[run] not in self._spots_of[node]:
                elsewhere[self._spots[run]].append(bad[run])
        return fmean(map(fmean, elsewhere.values())) if elsewhere else None

    def _is_proven(self, batch: Sequence[int], node: Node) -> bool:
        """Whether a job of the batch did well on another node."""
        if id(batch) not in self._good_spots:
            self._good_spots[id(batch)] = {self._spots[run] for run in batch if not self._bad[_ANY][run]}
        return not self._good_spots[id(batch)] <= self._spots_of[node]

    def _start(self, run: int) -> int:
        return self._table.start[self._rows[run]]

    def _group(self, run: int) -> _Group:
        return self._groups[self._table.owner[self._rows[run]]]

    def _peers(self, run: int) -> Sequence[int]:
        return self._by_group[self._group(run)]

    def _batch(self, run: int) -> Sequence[int]:
        return self._by_batch[self._table.batch[self._rows[run]]]

    @cached_property
    def _owners(self) -> list[int]:
        owner = self._table.owner
        return [owner[row] for row in self._rows]

    @cached_property
    def _groups(self) -> dict[int, _Group]:
        """Each owner's site and user. Users that are known of few good runs, as from a list of holds, would mislead."""
        owners = self._table.owners()
        good = Counter(self._owners) - Counter(compress(self._owners, self._bad[_ANY]))
        known: Counter[str | None] = Counter()
        for number, runs in good.items():
            known[owners[number].site] += runs if owners[number].user else -runs
        return {number: (site, user if known[site] > 0 else None) for number, (site, _, user) in owners.items()}

    @cached_property
    def _by_group(self) -> dict[_Group, Sequence[int]]:
        """The runs of each user at each site. An unknown user's peers are all runs there."""
        parts: dict[_Group, list[Sequence[int]]] = defaultdict(list)
        for owner, runs in _grouped(self._owners).items():
            site, user = self._groups[owner]
            for group in {(site, user), (site, None)}:
                parts[group].append(runs)
        wanted = set(self._groups.values()) & parts.keys()
        return {group: array("i", sorted(chain(*parts[group]))) for group in wanted}

    @cached_property
    def _by_batch(self) -> Mapping[int, Sequence[int]]:
        """Only of the batches that are asked about, since most have a single job."""
        batch = self._table.batch
        stretches = chain(*self._stretches.values())
        found: dict[int, list[int]] = {batch[self._rows[run]]: [] for each in stretches for run in each}
        for run, row in enumerate(self._rows):
            if batch[row] in found:
                found[batch[row]].append(run)
        return found


def _grouped(keys: Iterable[int]) -> dict[int, "array[int]"]:
    """The places at which each key occurs."""
    places: dict[int, array[int]] = defaultdict(lambda: array("i"))
    for at, key in enumerate(keys):
        places[key].append(at)
    return places


def _weight(has_failed: int, chance: float, broken_rate: float) -> float:
    """How much likelier this is on a node that fails at that rate, as a logarithm."""
    if chance >= broken_rate:
        return 0
    return math.log(broken_rate / chance if has_failed else (1 - broken_rate) / (1 - chance))


def _rises(weights: Iterable[float], limit: float) -> Iterator[tuple[int, int, float]]:
    """The start, end and sum of each stretch whose sum reaches the limit. A fall by as much ends it."""
    first = end = 0
    total = peak = 0.0
    for at, weight in enumerate(chain(weights, [-math.inf]), 1):
        total += weight
        if total > peak:
            peak, end = total, at
        elif total <= 0 or total < peak - limit:
            if peak >= limit:
                yield first, end, peak
            first, total, peak = at, 0, 0
