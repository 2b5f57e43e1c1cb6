"""Reads and writes the catalogue's two kinds of stored record: an entry for each signature, and each decision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import orjson

from logpipe.causes.model import Cluster, Pattern
from logpipe.errors import StoreError
from logpipe.parsers.base import Fields, present
from logpipe.schema import CLUSTER, DECISION
from logpipe.stores.base import Store, Write
from logpipe.stores.query import AllOf, Query

T = TypeVar("T")

VERSION = 1


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    """Records the cluster of one signature. An agent stores its own choice, and settling the final one."""

    time: str
    """When the signature was first met."""
    pattern: Pattern
    cluster: Cluster
    name: str | None = None
    base_id: str | None = None
    """The cluster's id before any decision, once the entry has been settled."""
    former_ids: tuple[str, ...] = ()

    def row(self) -> Fields:
        return present(
            {
                "@timestamp": self.time,
                "event.dataset": CLUSTER,
                "event.id": self.pattern.signature,
                "message": self.pattern.template,
                "catalogue.version": VERSION,
                "catalogue.template": self.pattern.template,
                "catalogue.shape": self.pattern.shape,
                "catalogue.category": self.pattern.category,
                "catalogue.base_id": self.base_id,
                "catalogue.former_ids": list(self.former_ids) or None,
                "hold.signature": self.pattern.signature,
                "hold.code": self.pattern.code or None,
                "hold.cluster.id": self.cluster.id,
                "hold.cluster.name": self.name,
                "hold.cluster.template": self.cluster.template,
                "hold.category": self.cluster.category,
            }
        )


@dataclass(frozen=True, slots=True)
class Decision:
    """Records that an operator named, merged or split clusters, or undid that.

    It refers to signatures and not to clusters, so that it keeps its meaning whatever becomes of their ids.
    """

    id: str
    time: str
    action: Literal["name", "merge", "split", "undo"]
    summary: str
    signatures: tuple[str, ...] = ()
    """The first says which cluster is named, or which one the others are merged into."""
    name: str | None = None
    cluster_id: str | None = None
    """The id of the cluster that a split makes."""
    undoes: str | None = None

    def row(self) -> Fields:
        return present(
            {
                "@timestamp": self.time,
                "event.dataset": DECISION,
                "event.id": self.id,
                "event.action": self.action,
                "message": self.summary,
                "catalogue.version": VERSION,
                "decision.signatures": list(self.signatures) or None,
                "decision.undoes": self.undoes,
                "hold.cluster.name": self.name,
                "hold.cluster.id": self.cluster_id,
            }
        )


def creation(record: CatalogueEntry | Decision) -> Write:
    row = record.row()
    return Write("create", row["event.dataset"], "", row["event.id"], orjson.dumps(row))


def read_entries(store: Store) -> list[CatalogueEntry]:
    return _read(store, CLUSTER, entry_of)


def read_decisions(store: Store) -> list[Decision]:
    """Oldest first."""
    return _read(store, DECISION, _decision)[::-1]


def _read(store: Store, dataset: str, convert: Callable[[Fields], T]) -> list[T]:
    records = []
    for row in store.search(Query((dataset,), AllOf())):
        about = f"{row.get('event.id')} of {dataset} in {store.name}"
        try:
            if row["catalogue.version"] > VERSION:
                raise StoreError(f"{about} is from a newer logpipe; upgrade this one")
            records.append(convert(row))
        except KeyError as error:
            raise StoreError(f"{about} has no {error}, so logpipe did not write it; delete it") from None
    return records


def entry_of(row: Fields) -> CatalogueEntry:
    # A message of nothing but a wrapper has an empty template, and empty values are not stored.
    template, shape = row.get("catalogue.template", ""), row.get("catalogue.shape", "")
    return CatalogueEntry(
        row["@timestamp"],
        Pattern(row["hold.signature"], template, row["catalogue.category"], shape, row.get("hold.code", 0)),
        Cluster(row["hold.cluster.id"], row.get("hold.cluster.template", ""), row["hold.category"]),
        row.get("hold.cluster.name"),
        row.get("catalogue.base_id"),
        tuple(row.get("catalogue.former_ids", ())),
    )


def _decision(row: Fields) -> Decision:
    return Decision(
        row["event.id"],
        row["@timestamp"],
        row["event.action"],
        row["message"],
        tuple(row.get("decision.signatures", ())),
        row.get("hold.cluster.name"),
        row.get("hold.cluster.id"),
        row.get("decision.undoes"),
    )
