"""`ingest --replace`: removes what a file stored, before it is read again."""

from contextlib import closing
from dataclasses import replace

from logpipe.errors import StoreUnavailableError
from logpipe.parsers.base import SNAPSHOT
from logpipe.pipeline.session import Session
from logpipe.schema import EVENT_DATASETS
from logpipe.sources.compact import Seen
from logpipe.stores.base import Write, month_of
from logpipe.stores.query import AllOf, AnyOf, Equals, Query, Range
from logpipe.tail.checkpoints import Checkpoint
from logpipe.tail.documents import timeless
from logpipe.tail.identification import KnownFile


class Replacer:
    """Deletes the stored events of a file that `--replace` reads again.

    Only this generation of the file is deleted, since earlier files of the same path cannot be read again. Generations
    that begin with the same record share a fingerprint, so an event goes only if the file gives its id.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last_old_row = session.checkpoints.new_id()
        self._replaced: set[int] = set()
        self._caught_up = False

    def is_due(self, row_id: int) -> bool:
        return row_id <= self._last_old_row and row_id not in self._replaced

    def remove(self, known: KnownFile, size: int, ids_given: Seen) -> bool:
        if not self.is_due(known.row.id):  # another worker has been quicker
            return False
        self._catch_up()
        self._note_start(known)
        point, owner = known.checkpoint, known.checkpoint.state.get("fingerprint", "")
        self._session.batch.writes += [entry.withdrawal(id_, owner) for id_, entry in point.provisional.items()]
        self._delete(_stored_from(point, size), ids_given)
        return True

    def _note_start(self, known: KnownFile) -> None:
        """Mark the checkpoint, so that a plain ingest does not take the file for stored if this is interrupted."""
        row = known.row._replace(signature=None, checkpoint=replace(known.checkpoint, replacing=True).dump())
        if known.is_copy:
            row = row._replace(id=self._session.checkpoints.new_id(), head_key=None)
        self._replaced.add(row.id)
        self._session.batch.save(row, str(row.identity))

    def _catch_up(self) -> None:
        """Wait for the spool to drain. What is still in it cannot be searched, and so could not be removed."""
        session = self._session
        if self._caught_up:
            return
        if not session.sender.drain(session.config.spool.give_up_after):
            raise StoreUnavailableError(f"--replace needs the store: {session.sender.problem or 'it does not answer'}")
        with session.sender.store_lock:
            session.store.refresh()
        self._caught_up = True

    def _delete(self, query: Query, ids_given: Seen) -> None:
        session = self._session
        with session.sender.store_lock, closing(session.store.search(query)) as stored:
            for event in (event for event in stored if timeless(event["event.id"]) in ids_given):
                month = month_of(event["@timestamp"])
                session.batch.writes.append(Write("delete", event["event.dataset"], month, event["event.id"], b""))
                if session.batch.is_full:
                    session.batch.commit()


def _stored_from(point: Checkpoint, size: int) -> Query:
    spans = [*point.inherited, (point.state.get("fingerprint"), size)]
    conditions = (
        AllOf((Equals("log.file.fingerprint", name), Range("log.offset", high=end, include_high=False)))
        for name, end in spans
        if name
    )
    return Query((*EVENT_DATASETS, SNAPSHOT), AnyOf(tuple(conditions)))
