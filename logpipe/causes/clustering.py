"""Groups patterns that differ only in values into clusters.

A `Clusterer` decides at once, as an agent must, so its answers depend on the order of the messages. `settle` sees all
patterns together, and gives the final clusters.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, combinations, count, islice
from typing import Generic, NamedTuple, TypeVar

from rapidfuzz import process
from rapidfuzz.distance import Indel

from logpipe.causes import shapes
from logpipe.causes.model import Assignment, Cluster, Pattern
from logpipe.causes.rules import OTHER, Rules
from logpipe.causes.shapes import EXACT, VALUE, Shape, condense, differ_in_values, may_be_value

T = TypeVar("T")

CAPACITY = 2_000_000
"""How many characters of templates a `Clusterer` learns. That is some 20,000 patterns."""

_LEAST_CHARGE = 50
_RELATIVES = 8
_BUCKET_SIZE = 64
_PAIRED_WORDS = 32
_CANDIDATES = 256
_ALIGNED = 4  # of the most similar candidates, how many are compared word by word
_LEAST_SIMILARITY = 0.5


class ShapeIndex(Generic[T]):
    """Finds the shape that is nearest to a given one in bounded time, by keeping shapes in buckets by wording."""

    def __init__(self) -> None:
        self._owners: dict[Shape, T] = {}
        self._buckets: dict[int, list[Shape]] = {}

    def add(self, shape: Shape, owner: T) -> None:
        shape = condense(shape)
        if shape in self._owners:
            return
        self._owners[shape] = owner
        bucket = self._buckets.setdefault(sum(map(hash, _wording(shape))), [])
        if len(bucket) < _BUCKET_SIZE:
            bucket.append(shape)

    def nearest(self, shape: Shape) -> T | None:
        """The owner of the most similar shape that differs from this one only in values."""
        shape = condense(shape)
        if shape in self._owners:
            return self._owners[shape]
        similar = process.extract(
            shape,
            self._candidates(shape),
            scorer=Indel.normalized_similarity,
            score_cutoff=_LEAST_SIMILARITY,
            limit=_ALIGNED,
        )
        return next((self._owners[other] for other, _, _ in similar if differ_in_values(shape, other)), None)

    def _candidates(self, shape: Shape) -> list[Shape]:
        """Shapes with the same wording, or without one or two familiar words, which here may be names."""
        words = _wording(shape)
        key = sum(map(hash, words))
        optional = [hash(word) for word in words if word[0] != EXACT]
        keys = [key, *(key - one for one in optional)]
        keys += [key - one - other for one, other in combinations(optional[:_PAIRED_WORDS], 2)]
        return list(islice(chain.from_iterable(filter(None, map(self._buckets.get, keys))), _CANDIDATES))


def _wording(shape: Shape) -> list[str]:
    return [word for word in dict.fromkeys(shape) if not may_be_value(word)]


class Clusterer:
    """Gives each message a cluster.

    Once `capacity` is used up it learns no more, instead of forgetting. Answers then depend on the message
    alone, so they still never change, but `is_new` is true each time for a signature that found no room.
    """

    def __init__(self, rules: Rules, known: Iterable[tuple[Pattern, Cluster]] = (), capacity: int = CAPACITY) -> None:
        self._rules = rules
        self._room = capacity
        self._known: dict[str, tuple[Pattern, Cluster]] = {}
        self._index: ShapeIndex[Cluster] = ShapeIndex()
        self._frames: dict[str, dict[Shape, Cluster]] = {}
        # Sorted, so that agents who read the catalogue in different orders answer alike.
        for pattern, cluster in sorted(known, key=lambda entry: entry[0]):
            self._known[pattern.signature] = pattern, cluster
            self._learn(pattern, cluster)

    def assign(self, text: str, code: int = 0) -> Assignment:
        pattern = self._rules.pattern(text, code)
        if pattern.signature in self._known:
            first, cluster = self._known[pattern.signature]
            # A code, or the rules of a later release, can know better than those that met the signature first.
            if pattern.category not in (first.category, OTHER) and (pattern.code or not first.code):
                cluster = replace(cluster, category=pattern.category)
                self._known[pattern.signature] = pattern, cluster
            return Assignment(pattern, cluster, False)
        shape = shapes.parse(pattern.shape)
        cluster = (
            self._index.nearest(shape)
            or self._among_relatives(shape)
            or Cluster(shapes.cluster_id(shape), pattern.template, pattern.category)
        )
        if pattern.code and cluster.category == OTHER:
            cluster = replace(cluster, category=pattern.category)
        self._learn(pattern, cluster)
        return Assignment(pattern, cluster, True)

    def _among_relatives(self, shape: Shape) -> Cluster | None:
        """The cluster of an earlier shape that differs from this one only where words vary freely."""
        relatives = self._frames.get(shapes.frame(shape))
        if not relatives:
            return None
        *theirs, ours = shapes.generalise([*relatives, shape])
        return next((cluster for cluster, its in zip(relatives.values(), theirs, strict=True) if its == ours), None)

    def _learn(self, pattern: Pattern, cluster: Cluster) -> None:
        if self._room <= 0:
            return
        self._room -= max(len(pattern.template), _LEAST_CHARGE)
        shape = shapes.parse(pattern.shape)
        self._known[pattern.signature] = pattern, cluster
        self._index.add(shape, cluster)
        relatives = self._frames.setdefault(shapes.frame(shape), {})
        if len(relatives) < _RELATIVES:
            relatives.setdefault(shape, cluster)


class _Member(NamedTuple):
    """A pattern that is being settled, with its generalised shape."""

    pattern: Pattern
    shape: Shape
    """It has a placeholder wherever the patterns of the same frame vary freely."""


def settle(patterns: Iterable[Pattern]) -> dict[str, Cluster]:
    """Map each signature to its final cluster.

    The most general member gives a cluster its id, so the id lasts until a more general one turns up.
    """
    index: ShapeIndex[list[_Member]] = ShapeIndex()
    groups: list[list[_Member]] = []
    for member in sorted(_generalised(patterns), key=_most_general_first):
        group = index.nearest(member.shape)
        if group is None:
            group = []
            groups.append(group)
        group.append(member)
        index.add(member.shape, group)
    described = ((group, _describe(group)) for group in groups)
    return {member.pattern.signature: cluster for group, cluster in described for member in group}


def cluster_lines(lines: Iterable[str], rules: Rules) -> list[str]:
    """The final cluster id of each line."""
    distinct: dict[str, Pattern] = {}
    patterns = [distinct.setdefault(pattern.signature, pattern) for pattern in map(rules.pattern, lines)]
    settled = settle(distinct.values())
    return [settled[pattern.signature].id for pattern in patterns]


def _generalised(patterns: Iterable[Pattern]) -> Iterable[_Member]:
    # Agents with different rules can give one signature two categories: sorting picks the same one every time.
    distinct = {pattern.signature: pattern for pattern in sorted(set(patterns))}
    frames: dict[str, list[Pattern]] = defaultdict(list)
    for pattern in distinct.values():
        frames[shapes.frame(shapes.parse(pattern.shape))].append(pattern)
    for relatives in frames.values():
        yield from map(_Member, relatives, shapes.generalise([shapes.parse(each.shape) for each in relatives]))


def _most_general_first(member: _Member) -> tuple[int, Shape, int, str]:
    words = len(member.shape) - member.shape.count(VALUE)
    return words, shapes.condense(member.shape), -member.pattern.shape.count(VALUE), member.pattern.template


def _describe(group: list[_Member]) -> Cluster:
    pattern, shape = group[0]
    varying = {place for place, word in enumerate(shape) if word == VALUE}
    for other in {member.shape for member in group} - {shape}:
        varying.update(shapes.differing_places(shape, other))
    own = shapes.parse(pattern.shape)
    places = count()

    def show(word: re.Match[str]) -> str:
        place = next(places)
        return "<name>" if place in varying and own[place] != VALUE else word[0]

    best_known = next((member.pattern for member in group if member.pattern.code), pattern)
    return Cluster(shapes.cluster_id(shape), shapes.WORD.sub(show, pattern.template), best_known.category)
