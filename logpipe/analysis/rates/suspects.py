"""Finds the nodes on which jobs fail far more than the same users' jobs do elsewhere at that time.

Each run on a node has a chance of failing, which its peers on other nodes give. A failure that was unlikely adds to
the node's score, and a job that does well takes from it. A stretch of runs whose score passes a limit is an episode.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count
from statistics import median
from typing import NamedTuple

from logpipe.analysis.jobs.nodes import ADDRESS
from logpipe.analysis.rates.naming import WorkerNode
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.table import (
    IS_BAD,
    NODE_FATE,
    NODE_START,
    QUICK,
    RunOwner,
    RunTable,
    by_key,
    marked,
    picked,
)

_LEAST_FAILURES = 4
_FAR_MORE = 2.5
_RARITY = 7
"""Chance alone gives a pool of any size a suspect about once in e to the power of this."""
_BROKEN_RATES = (0.9, 0.45)
"""The shares of failures that are tested for: a node that is broken, and one that is unreliable."""
_EXPLAINED = 0.5
"""A job with that chance of failing says nothing about its node."""
_NEAR_PLACES, _WIDE_RUNS = 12, 256
_MOST_SCREENING_RATE = 0.1
_NEARLY_ALL = 0.8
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
    """The latest episode of a node. Here and below, a run is its place in the table, and runs are ordered by start."""

    node: WorkerNode
    runs: list[int]
    expected: float
    """How many of them would have failed or been held on other nodes."""
    later: list[int]


class _Episode(NamedTuple):
    """Some of a node's runs in a row."""

    score: float
    runs: list[int]


def find_suspects(table: RunTable, nodes: Mapping[int, tuple[WorkerNode, ...]]) -> list[Suspicion]:
    """The strongest first. A failed job on several nodes is put down to the one with the most evidence."""
    pool = _Pool(table, nodes)
    judges = [_Judge(pool, node) for node in pool.stretches]
    found = {judge: episodes for judge in judges if (episodes := judge.episodes(()))}
    scores = {judge: max(each.score for each in episodes) for judge, episodes in found.items()}
    blamed: dict[int, float] = {}
    suspects = []
    for judge in sorted(found, key=lambda judge: (-scores[judge], judge.node.name, judge.node.site or "")):
        taken = {run for each in found[judge] for run in each.runs if blamed.get(run, 0) > scores[judge]}
        if episodes := judge.episodes(taken) if taken else found[judge]:
            blamed.update({run: scores[judge] for each in episodes for run in each.runs if run not in blamed})
            since = max((pool.start(each.runs[-1]), pool.start(each.runs[0])) for each in episodes)[1]
            latest = (each for each in episodes if pool.start(each.runs[-1]) >= since)
            suspects.append(judge.suspicion(max(latest, key=lambda each: each.score)))
    return suspects


class _Pool:
    """The runs that can speak for or against a node, and the stretches of them that are worth a closer look."""

    def __init__(self, table: RunTable, nodes: Mapping[int, tuple[WorkerNode, ...]]) -> None:
        self._table, self._nodes = table, nodes
        self.start: Callable[[int], int] = table.start.__getitem__
        self.bad = {trouble: table.flags(trouble.marks) for trouble in _TROUBLES}
        self._flags = table.flags(_IS_JUDGED)
        self._judged = list(compress(count(), self._flags))
        self.runs: dict[WorkerNode, list[int]] = defaultdict(list)
        for place, runs in by_key(compress(table.place, self._flags), self._judged).items():
            for node in nodes[place]:
                self.runs[node] += runs
        for runs in self.runs.values():
            runs.sort(key=self.start)
        self.limit = math.log(max(len(self._judged), 1000)) + _RARITY
        self.nodes_at_site = Counter(node.site for node in self.runs)
        self.stretches = self._screened()
        self._by_group: dict[_Group, list[int]] = {}

    def _screened(self) -> dict[WorkerNode, list[tuple[_Trouble, list[int]]]]:
        """The stretches that would be episodes if each job had half the middle node's chance of failing."""
        every = self._table.marks.tobytes()
        marks = {node: bytes(picked(every, runs)) for node, runs in self.runs.items()}
        # Where the logs give addresses, a name that only hold reasons give has none of its node's good runs.
        started = {node: own for node, own in marks.items() if 1 in own.translate(_HAS_STARTED)}
        if 2 * sum(bool(ADDRESS.fullmatch(node.name)) for node in started) > len(started):
            marks = started
        found = defaultdict(list)
        for trouble in _TROUBLES if marks else ():
            flags = {node: own.translate(trouble.marks) for node, own in marks.items()}
            usual = median(own.count(1) / len(own) for own in flags.values())
            chance = min(max(usual / 2, trouble.least_rate), _MOST_SCREENING_RATE)
            for node, own in flags.items():
                for first, last in _dense_spans(own, chance, self.limit):
                    found[node].append((trouble, self.runs[node][first : last + 1]))
        return found

    def places(self, runs: Sequence[int]) -> Sequence[int]:
        """A number for each run, which is equal for those on the same nodes."""
        return picked(self._place_numbers, picked(self._table.place, runs))

    def group(self, run: int) -> _Group:
        return self._groups[self._table.owner[run]]

    def peers(self, group: _Group) -> list[int]:
        """The runs of a user at a site. An unknown user's peers are all runs there."""
        if group not in self._by_group:
            owners = (number for number, own in self._groups.items() if group in (own, (own[0], None)))
            self._by_group[group] = self._placed(sorted(chain(*map(self._by_owner.__getitem__, owners))))
        return self._by_group[group]

    def batch(self, run: int) -> "_Batch":
        return self._batches[self._table.batch[run]]

    def _placed(self, runs: list[int]) -> list[int]:
        return sorted(compress(runs, self.places(runs)), key=self.start)

    @cached_property
    def _place_numbers(self) -> dict[int, int]:
        numbers: dict[tuple[WorkerNode, ...], int] = {(): 0}
        return {place: numbers.setdefault(nodes, len(numbers)) for place, nodes in self._nodes.items()}

    @cached_property
    def _by_owner(self) -> dict[int, list[int]]:
        return by_key(compress(self._table.owner, self._flags), self._judged)

    @cached_property
    def _groups(self) -> dict[int, _Group]:
        """Each owner's site and user. Users that are known of few good runs, as from a list of holds, would mislead."""
        owners = {number: RunOwner(*self._table.labels.value(number)) for number in self._by_owner}
        known: Counter[str | None] = Counter()
        for number, runs in self._by_owner.items():
            good = len(runs) - sum(picked(self.bad[_ANY], runs))
            known[owners[number].site] += good if owners[number].user else -good
        return {number: (site, user if known[site] > 0 else None) for number, (site, _, user) in owners.items()}

    @cached_property
    def _batches(self) -> dict[int, "_Batch"]:
        """Only those that are asked about, since most have a single job."""
        column = self._table.batch
        wanted = {column[run] for _, runs in chain(*self.stretches.values()) for run in runs}
        runs = self._placed([run for run in compress(count(), map(wanted.__contains__, column)) if self._flags[run]])
        return {
            batch: _Batch(batch, own, set(self.places([run for run in own if not self.bad[_ANY][run]])))
            for batch, own in by_key(picked(column, runs), runs).items()
        }


class _Batch(NamedTuple):
    """The runs of one submit file or array."""

    number: int
    runs: list[int]
    good_places: set[int]


class _Judge:
    """Compares the runs of one node with their peers on the others."""

    def __init__(self, pool: _Pool, node: WorkerNode) -> None:
        self.node = node
        self._pool = pool
        self._near_places = min(_NEAR_PLACES, max(pool.nodes_at_site[node.site] * 2 // 3, 1))
        self._own_places = set(pool.places(pool.runs[node]))
        self._known: dict[tuple[int, _Trouble, int], tuple[range, float, int]] = {}
        """The rate that was last worked out for some peers, with the span of them for which it will do."""

    def episodes(self, taken: Collection[int]) -> list[_Episode]:
        """Without the runs that are put down to another node."""
        found = []
        for trouble, stretch in self._pool.stretches[self.node]:
            bad = self._pool.bad[trouble]
            chances = self._chances([run for run in stretch if run not in taken], trouble)
            runs = list(chances)
            for rate in _BROKEN_RATES:
                weights = (_weight(bad[run], chances[run], rate) for run in runs)
                for first, end, score in _rises(weights, self._pool.limit):
                    failed = [run for run in runs[first:end] if bad[run]]
                    due = sum(chances[run] for run in runs[first:end])
                    if len(failed) >= max(_LEAST_FAILURES, _FAR_MORE * due) and not self._is_users(failed):
                        found.append(_Episode(score, runs[first:end]))
        return found

    def suspicion(self, episode: _Episode) -> Suspicion:
        pool, own = self._pool, self._pool.runs[self.node]
        first, end = own.index(episode.runs[0]), own.index(episode.runs[-1]) + 1
        expected = sum(self._rate(pool.peers(pool.group(run)), run, _ANY, _WIDE_RUNS)[0] for run in own[first:end])
        return Suspicion(self.node, own[first:end], expected, own[end:])

    def _chances(self, runs: list[int], trouble: _Trouble) -> dict[int, float]:
        """Without the runs that were likely to fail anyway. A batch that did well on no other node fails only once."""
        pool, chances, unproven = self._pool, {}, set()
        for run in runs:
            peers, batch = pool.peers(pool.group(run)), pool.batch(run)
            if pool.bad[trouble][run] and not self._is_proven(batch):
                if batch.number in unproven:
                    continue
                unproven.add(batch.number)
            if (near := self._rate(peers, run, trouble, self._near_places)[0]) < _EXPLAINED:
                in_batch, others = self._rate(batch.runs, run, trouble, self._near_places)
                wide, seen = self._rate(peers, run, trouble, _WIDE_RUNS)
                chances[run] = max(near, wide, 1 / (seen + 2), in_batch * others / (others + 1), trouble.least_rate)
        return {run: chance for run, chance in chances.items() if chance < _EXPLAINED}

    def _rate(self, peers: list[int], run: int, trouble: _Trouble, least: int) -> tuple[float, int]:
        """How often the peers nearest in time failed on other nodes, and how many they are."""
        at, key = bisect_left(peers, self._pool.start(run), key=self._pool.start), (id(peers), trouble, least)
        if key not in self._known or at not in self._known[key][0]:
            reach = least // 2 + 1
            while True:
                near = peers[max(at - reach, 0) : at + reach + 1]
                rate, places, runs = self._elsewhere(near, trouble)
                if len(near) == len(peers) or (places >= self._near_places and runs >= least):
                    break
                reach *= 2
            self._known[key] = (
                range(len(peers)) if len(near) == len(peers) else range(at, at + reach // 4 + 1),
                rate,
                runs,
            )
        return self._known[key][1:]

    def _elsewhere(self, runs: list[int], trouble: _Trouble) -> tuple[float, int, int]:
        """The failure rate of those on other nodes, the number of their places, and their own number.

        Each place has one voice, or a black hole would speak for the whole pool.
        """
        places = self._pool.places(runs)
        amounts = Counter(places)
        for place in self._own_places & amounts.keys():
            del amounts[place]
        failed = compress(places, picked(self._pool.bad[trouble], runs))
        voices = sum(1 / amounts[place] for place in failed if place in amounts)
        return voices / max(len(amounts), 1), len(amounts), amounts.total()

    def _is_users(self, failed: list[int]) -> bool:
        """Whether the failures are one user's, whose jobs did no better on the other nodes that got some just then."""
        [(group, amount)] = Counter(map(self._pool.group, failed)).most_common(1)
        if amount < _NEARLY_ALL * len(failed):
            return False
        # An everyday failure of hours before can have joined the episode, so its core is judged too.
        edge = len(failed) // 4
        parts = failed, failed[edge : len(failed) - edge]
        others = [self._elsewhere(self._meanwhile(group, part), _ANY)[:2] for part in parts]
        is_proven = 2 * sum(self._is_proven(self._pool.batch(run)) for run in failed) > len(failed)
        # If the batches did well elsewhere, one other node that fails may be a second black hole.
        if any(rate >= (_NEARLY_ALL if is_proven else _EXPLAINED) and places > is_proven for rate, places in others):
            return True
        return not (is_proven or others[0][1] or group[1] is None)

    def _meanwhile(self, group: _Group, runs: list[int]) -> list[int]:
        peers, start = self._pool.peers(group), self._pool.start
        first = bisect_left(peers, start(runs[0]) - _SAME_TIME_SECONDS, key=start)
        return peers[first : bisect_right(peers, start(runs[-1]) + _SAME_TIME_SECONDS, key=start)]

    def _is_proven(self, batch: _Batch) -> bool:
        """Whether one of its jobs did well on another node."""
        return not batch.good_places <= self._own_places


def _dense_spans(flags: bytes, chance: float, limit: float) -> list[list[int]]:
    """The first and the last place of each stretch whose failures pass the limit, if all have the same chance."""
    if flags.count(1) < _LEAST_FAILURES:
        return []
    gaps = list(map(len, flags.strip(b"\0").split(b"\1")[1:-1]))
    spans: list[tuple[int, int, float]] = []
    for rate in _BROKEN_RATES:
        weights = [_weight(1, chance, rate)] * (2 * len(gaps) + 1)
        weights[1::2] = map(_weight(0, chance, rate).__mul__, gaps)
        spans += _rises(weights, limit)
    failed = list(compress(count(), flags)) if spans else []
    joined: list[list[int]] = []
    for first, last in sorted((failed[first // 2], failed[end // 2]) for first, end, _ in spans):
        if joined and first <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], last)
        else:
            joined.append([first, last])
    return joined


def _weight(has_failed: int, chance: float, broken_rate: float) -> float:
    """How much likelier this is on a node that fails at that rate, as a logarithm."""
    if chance >= broken_rate:
        return 0.0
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
