"""File names as they go into ids and messages."""

import os
import re
from functools import lru_cache

_COMPRESSION = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.IGNORECASE)
_ROTATION = re.compile(
    r"""(?<=.)(?:
        \.old                                       # HTCondor
      | \.\d{8}T\d{6}                               # HTCondor with several backups
      | \.\d{1,3}                                   # logrotate, log4j, LSF
      | [.-]\d{4}-\d\d-\d\d(?:-\d\d){0,2}           # log4j by date
      | -\d{8}(?:\d\d|-\d{10})?                     # logrotate's dateext
    )$""",
    re.VERBOSE | re.ASCII,
)
_DATED_FROM_BIRTH = re.compile(r"(?:accounting\.|blahp\.log-|blah-|batch-)[\dT-]+", re.ASCII)
"""APEL's files are never rotated: the date is part of the name, and a line in two of them was written twice."""
_SUFFIX_WORDS = 6
_WORD = re.compile(r"[^\W_]+")


def as_text(path: str) -> str:
    """Spell a path the same in every locale, whatever bytes it holds."""
    return os.fsencode(path).decode("utf-8", "replace")


@lru_cache(256)  # asked for at each step of a file's reading
def stem(path: str) -> str:
    """The base name less rotation and compression suffixes. Event ids depend on it, so the rule never changes."""
    return as_text(live_path(path)).rpartition("/")[2]


def live_path(path: str) -> str:
    """Where the file lay before it was rotated or compressed."""
    folder, slash, name = path.rpartition("/")
    name = _COMPRESSION.sub("", name)
    while not _DATED_FROM_BIRTH.fullmatch(name) and (shorter := _ROTATION.sub("", name)) != name:
        name = shorter
    return folder + slash + name


def are_related(one: str, other: str) -> bool:
    """Whether one of two stems is the other with words added, as `job.log.bak` and `job.1.log` are for `job.log`."""
    if one == other:
        return True
    fewer, more = sorted((_WORD.findall(one), _WORD.findall(other)), key=len)
    rest = iter(more)
    return all(word in rest for word in fewer)


def earlier_names(name: str) -> list[str]:
    """The stem itself, and what the file may have been called before it got a suffix that `stem` does not know."""
    shorter = [name[: word.end()] for word in _WORD.finditer(name) if word.end() < len(name)]
    return [name, *reversed(shorter[-_SUFFIX_WORDS:])]
