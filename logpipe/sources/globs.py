"""Globs that are matched one name at a time, so that a walk can tell when a link has led it in a circle."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

WILDCARD = re.compile(r"[*?[]")

_ANY_FOLDERS = "**"


class Glob(NamedTuple):
    """What is left of a glob at one place in a tree. As in a shell, no wildcard matches a leading dot."""

    ways: frozenset[tuple[str, ...]]
    """Each is a pattern for every name still to come. After `**` there are several ways to go on."""

    @staticmethod
    def of(*patterns: tuple[str, ...]) -> "Glob":
        ways = set(patterns)
        for way in patterns:
            while way[:1] == (_ANY_FOLDERS,):
                ways.add(way := way[1:])
        return EVERYTHING if () in ways else Glob(frozenset(ways))

    def below(self, name: str) -> "Glob":
        if self is EVERYTHING:
            return self
        fitting = (way for way in self.ways if fnmatchcase(name, way[0]) and (name[0] != "." or way[0][0] == "."))
        return Glob.of(*(way if way[0] == _ANY_FOLDERS else way[1:] for way in fitting))

    def covers(self, names: Iterable[str]) -> bool:
        """Whether the path of these names, or a folder above it, matches."""
        glob = self
        for name in names:
            glob = glob.below(name)
        return glob is EVERYTHING

    def names_in(self, folder: str) -> Iterator[str]:
        """Those that match or may lead to a match. A plain name needs no right to list the folder."""
        if self is not EVERYTHING and not any(WILDCARD.search(way[0]) for way in self.ways):
            yield from {way[0] for way in self.ways if os.path.lexists(f"{folder}/{way[0]}")}
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                rest = self.below(entry.name)
                if rest is EVERYTHING or (rest.ways and not entry.is_file(follow_symlinks=False)):
                    yield entry.name


EVERYTHING = Glob(frozenset({()}))
"""The glob has matched, and so stands for all that lies below."""
