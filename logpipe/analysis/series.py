"""Which listings follow one another, so that the later one speaks for the jobs of the earlier.

A listing does not say how it was filtered, so this goes by where it was read from.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from logpipe.sources.names import live_path

COMMAND = "command:"
SAME_RUN_MS = 30_000
"""A script may append several differently filtered listings within this time."""

NUMBERED_WORD = re.compile("(?<![a-z])([a-z]*+)[0-9]++", re.IGNORECASE)
_DATED_FOLDER = re.compile("[0-9]{4}|^[^A-Za-z]*$")
"""Such as `2026-03-10`, `03` or `saved-20260310`, and not `cluster2`."""


class Series(NamedTuple):
    """One command, one file, or files that differ only in the numbers of their names and the dates of their folders."""

    place: str
    """The command or the folder."""
    name: str

    @property
    def is_of_all_owners(self) -> bool:
        """Whether each listing speaks for the schedds that it leaves out, as `condor_q -global` does empty ones.

        That needs the bounds of one run, which a command has. In a file, the listings of several runs may take turns.
        """
        return self.place.startswith(COMMAND)


def cluster_folders(unnamed: Iterable[Series]) -> dict[Series, str]:
    """Listings that name no owner, and have one name in several folders, are of a cluster for each folder."""
    files = {each for each in unnamed if each.name}
    has_namesakes = any(count > 1 for count in Counter(each.name for each in files).values())
    return {each: each.place for each in files} if has_namesakes else {}


@lru_cache(4096)
def series_of(path: str, filters: frozenset[str] = frozenset()) -> Series:
    """`filters` are words that keep their number, since it chooses jobs, as in `held-ce01.txt` and `held-ce02.txt`."""
    if path.startswith(COMMAND):
        return Series(path, "")

    def without_numbers(name: str) -> str:
        return NUMBERED_WORD.sub(lambda word: word[0] if word[0].lower() in filters else f"{word[1]}*", name)

    *folders, name = live_path(path).split("/")
    undated = (without_numbers(folder) if _DATED_FOLDER.search(folder) else folder for folder in folders)
    return Series("/".join(undated), without_numbers(name))
