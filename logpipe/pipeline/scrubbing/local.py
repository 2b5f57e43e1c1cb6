"""Scrubs an agent's state: its spool, dead letters, catalogue, checkpoints and notes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import orjson

from logpipe.causes.agent_catalogue import AgentCatalogue
from logpipe.causes.records import CatalogueEntry, entry_of
from logpipe.causes.rules import Rules
from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.spool import BulkRequest, Spool
from logpipe.delivery.state import State
from logpipe.enrich.redaction import redact, redacted
from logpipe.errors import DataDirError
from logpipe.parsers.base import Fields
from logpipe.parsers.base import State as ParserState
from logpipe.parsers.times import iso
from logpipe.pipeline.scrubbing.cleaner import Cleaner
from logpipe.tail.checkpoints import Checkpoint
from logpipe.tail.documents import body_of

_PAGE_OF_FILES = "SELECT id, problem, checkpoint FROM files WHERE id > ? ORDER BY id LIMIT 100"


class StateScrubber:
    """Rewrites the parts of a state that have a secret. No agent may use the state meanwhile."""

    def __init__(self, state: State, rules: Rules, cleaner: Cleaner, dry_run: bool) -> None:
        self.changed: Counter[str] = Counter()
        """By part of the state."""
        self._state = state
        self._catalogue = AgentCatalogue(state, rules)
        self._cleaner = cleaner
        self._dry_run = dry_run

    def documents(self) -> Iterator[Fields]:
        for request in self._requests():
            yield from (orjson.loads(write.body) for write in request.writes if write.body)
        yield from (orjson.loads(letter.write.body) for letter in DeadLetters(self._state) if letter.write.body)
        yield from self._entries()

    def expect_overwrites(self) -> None:
        """Drop the receipts' digests, or an agent would take scrubbed documents for a sign of a restored store."""
        if not self._dry_run and self._state.version > 1:
            self._state.execute("UPDATE receipts SET digest = NULL")  # a state of format 1 has no receipts

    def scrub(self, open_secrets: dict[str, ParserState]) -> None:
        """`open_secrets` has the files whose last delivered event left a secret open."""
        self._scrub_spool(open_secrets)
        with self._state.transaction():
            self._scrub_dead_letters()
            self._scrub_files()
            self._scrub_notes()
        self._scrub_catalogue()

    def purge(self) -> None:
        """Write the file anew, since SQLite leaves old values in free space and in its log."""
        self._state.execute("VACUUM")
        if self._state.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise DataDirError(f"another process is reading {self._state.path}; let it end, and scrub again")

    def _requests(self) -> Iterator[BulkRequest]:
        spool, position = Spool(self._state), 0
        while request := spool.next_after(position):
            position = request.last
            yield request

    def _entries(self) -> list[Fields]:
        return [CatalogueEntry(iso(0), *pair).row() for pair in self._catalogue.local().values()]

    def _clean(self, body: bytes, open_secrets: dict[str, ParserState]) -> bytes:
        document = orjson.loads(body or b"{}")
        file = document.get("log.file.fingerprint")
        clean = self._cleaner.clean(document, open_secrets.setdefault(file, {}) if file else {})
        return body if clean == document else body_of(clean)

    def _scrub_spool(self, open_secrets: dict[str, ParserState]) -> None:
        for request in self._requests():
            writes = [write._replace(body=self._clean(write.body, open_secrets)) for write in request.writes]
            if changed := sum(new != old for new, old in zip(writes, request.writes, strict=True)):
                self.changed["spool"] += changed
                if not self._dry_run:
                    with self._state.transaction():
                        Spool(self._state).settle(request.first, request.last, writes)

    def _scrub_dead_letters(self) -> None:
        """A server quotes a value without its context, so the quotation goes if the document no longer has it."""
        open_secrets: dict[str, ParserState] = {}
        for number, _, reason, write in DeadLetters(self._state):
            body = self._clean(write.body, open_secrets)
            said, _, quoted = reason.partition(" Preview of field's value: '")
            clean_reason = redact(reason if orjson.dumps(quoted.partition("'")[0])[1:-1] in body else said)
            if (body, clean_reason) != (write.body, reason):
                statement = "UPDATE dead_letters SET body = ?, reason = ? WHERE number = ?"
                self._change("dead_letters", statement, body, clean_reason, number)

    def _scrub_files(self) -> None:
        for id_, problem, stored in chain.from_iterable(self._state.pages(_PAGE_OF_FILES)):
            clean = redacted(problem), self._clean_checkpoint(stored)
            if clean != (problem, stored):
                self._change("checkpoints", "UPDATE files SET problem = ?, checkpoint = ? WHERE id = ?", *clean, id_)

    def _clean_checkpoint(self, stored: bytes | None) -> bytes | None:
        """A parser keeps no text but the events that wait for a time. Their keys go into ids, and have to stay."""
        if not (stored and (point := Checkpoint.load(stored))):
            return stored
        open_secret: ParserState = {}
        waiting = point.state.get("untimed", [])
        clean = [[*place, [self._cleaner.clean(each, open_secret) for each in events]] for *place, events in waiting]
        return stored if clean == waiting else replace(point, state=point.state | {"untimed": clean}).dump()

    def _scrub_notes(self) -> None:
        """They name each command and URL that is polled, and say how it last failed."""
        for (name,) in self._state.execute("SELECT name FROM notes"):
            value = self._state.note(name)
            if (clean := (redact(name), redacted(value))) != (name, value):
                statement = "UPDATE OR REPLACE notes SET name = ?, value = ? WHERE name = ?"
                self._change("notes", statement, clean[0], orjson.dumps(clean[1]), name)

    def _scrub_catalogue(self) -> None:
        changed = [entry_of(clean) for row in self._entries() if (clean := self._cleaner.clean(row, {})) != row]
        self.changed += Counter(catalogue=len(changed))
        if not self._dry_run:
            self._catalogue.adopt(changed)

    def _change(self, part: str, statement: str, *values: object) -> None:
        self.changed[part] += 1
        if not self._dry_run:
            self._state.execute(statement, *values)
