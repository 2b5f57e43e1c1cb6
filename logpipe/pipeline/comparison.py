"""Decides whether a new document and a stored one with the same id come from the same record.

An id holds the file's name but not its folder, so that a log keeps its ids when it is moved. Two logs of one name can
therefore give the same id, if they have the same first line of a record at the same offset.
"""

import re
from contextlib import ExitStack

from logpipe.enrich.pseudonyms import PSEUDONYM_PATTERN
from logpipe.enrich.secrets.values import REDACTED
from logpipe.errors import InputError
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.sources.content import FileContent
from logpipe.sources.names import live_path
from logpipe.tail.copies import agree_from, begin_alike, opened, share_line
from logpipe.tail.documents import lineage

_ADDED_LATER = ("log.file.", "hold.cluster.", "hold.category", "hold.signature", "site.", "observer.", "event.id")
_TELLING = ("message", "hold.reason", "job.id")
"""These come almost straight from the file, so they are the same in every release."""
_CONCEALED = re.compile(f"{re.escape(REDACTED)}|{PSEUDONYM_PATTERN}")
_REMEMBERED = 10_000
_OPEN_FILES = 16

Pair = tuple[str, str]


def differ(stored: Fields, new: Fields) -> bool:
    """Whether they differ in the fields that the parser gave."""
    return stored != new and _parsed(stored) != _parsed(new)


def is_part_of(new: Fields, stored: Fields) -> bool:
    """Whether the new one says less than the stored one, as half a record mostly does."""
    sizes = [(len(each.get("message", "")), each.get("snapshot.rows", 0), len(each)) for each in (new, stored)]
    return sizes[0] < sizes[1] and stored.get("message", "").startswith(new.get("message", ""))


def would_reveal(new: Fields, stored: Fields) -> bool:
    """Whether the stored one hides a secret or a name that the new one shows."""
    return len(_CONCEALED.findall(str(new))) < len(_CONCEALED.findall(str(stored)))


def are_of_one_log(stored: Fields, new: Fields) -> bool:
    """Whether they come from one log, as far as the documents alone can show it."""
    if "log.file.fingerprint" not in new or "log.file.fingerprint" not in stored:
        return True
    lineages = {lineage(each["log.file.fingerprint"]) for each in (stored, new)}
    return len(lineages) == 1 or live_path(stored["log.file.path"]) == live_path(new["log.file.path"])


class ComparisonCache:
    """Keeps what comparing files has shown from one request to the next, so that they are not opened again."""

    def __init__(self) -> None:
        self.different_logs: set[Pair] = set()
        self.shared_snapshot: dict[Pair, str] = {}
        """For two files, the latest snapshot whose rows they have in common."""


class RecordComparer:
    """Compares the documents of one request, and also their files if these are still there. Close it afterwards."""

    def __init__(self, cache: ComparisonCache) -> None:
        self._cache = cache
        self._stack = ExitStack()
        self._files: dict[str, FileContent | None] = {}
        self._alike: set[Pair] = set()
        if len(cache.different_logs) + len(cache.shared_snapshot) > _REMEMBERED:
            cache.different_logs, cache.shared_snapshot = set(), {}

    def is_same_record(self, stored: Fields, new: Fields) -> bool:
        one_log = are_of_one_log(stored, new)
        if one_log and not _contradict(stored, new):
            return True
        pair = stored.get("log.file.fingerprint", ""), new.get("log.file.fingerprint", "")
        if new["event.dataset"] == SNAPSHOT and not one_log:  # a marker says nothing, so it follows its rows
            return self._cache.shared_snapshot.get(pair) == str(new["snapshot.time"])
        is_same = self._by_the_files(stored, new, pair) if "log.file.path" in new else None
        if is_same is None:
            is_same = one_log or not _contradict(stored, new)
        if is_same and "snapshot.time" in new:
            self._cache.shared_snapshot[pair] = new["snapshot.time"]
        return is_same

    def close(self) -> None:
        self._stack.close()
        self._files.clear()

    def _by_the_files(self, stored: Fields, new: Fields, pair: Pair) -> bool | None:
        """Whether the two files show the same record. Return None if one is gone or holds something else by now."""
        is_pair = pair[0] != pair[1]  # the generations of a log can share a fingerprint
        if is_pair and pair in self._cache.different_logs:
            return False
        if is_pair and pair in self._alike and not differ(stored, new):
            return True
        if len(self._files) >= _OPEN_FILES:
            self.close()
        one, other, offset = self._file(stored["log.file.path"]), self._file(new["log.file.path"]), new["log.offset"]
        try:
            # A row can stay in its place from one snapshot to the next, so the top of a listing has to agree too.
            offsets = (offset, 0) if "snapshot.time" in new else (offset,)
            if not (one and other and all(share_line(one, other, each) for each in offsets)):
                return None
            if not begin_alike(one, other):
                self._cache.different_logs.add(pair)
                return False
            self._alike.add(pair)
            return not differ(stored, new) or agree_from(one, other, offset)
        except (OSError, InputError):
            return None

    def _file(self, path: str) -> FileContent | None:
        if path not in self._files:
            self._files[path] = self._stack.enter_context(opened(path))
        return self._files[path]


def _parsed(document: Fields) -> Fields:
    """A time that comes from the file's mtime is best as it was first stored."""
    ignored = (*_ADDED_LATER, "@timestamp") if document.get("event.time_source") == "mtime" else _ADDED_LATER
    return {name: value for name, value in document.items() if not name.startswith(ignored)}


def _contradict(stored: Fields, new: Fields) -> bool:
    """Whether neither can be a part of the other. What follows a secret or a pseudonym is not compared."""
    if stored.get("snapshot.rows") != new.get("snapshot.rows"):
        return True
    for name in _TELLING:
        if (texts := (stored.get(name, ""), new.get(name, "")))[0] != texts[1]:
            one, other = (_CONCEALED.split(text, 1)[0] for text in texts)
            if not (one.startswith(other) or other.startswith(one)):
                return True
    return False
