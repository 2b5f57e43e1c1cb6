"""Finding the index for each write, and seeing to it that a new index gets logpipe's mapping."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence

from logpipe.stores.base import INDEX_OF, MONTH, Write, start_of_month
from logpipe.stores.elastic import admin, indices, search
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import dataset_patterns, index_name, path_of
from logpipe.stores.elastic.replies import dig
from logpipe.stores.elastic.templates import component_template
from logpipe.stores.months import FIRST_MONTH, OTHER, in_other, other_address, own_months

_NAMES_IN_A_URL = 30
_LAST_MONTH_WITHOUT_LOOKING = "2049.12"

_Index = tuple[str, str]
"""A dataset and a month."""


class Router:
    """Chooses the index for each write, and creates it if it is missing.

    It asks the server what exists before each write, since indices and templates can be deleted at any time.
    """

    def __init__(self, connection: Connection, prefix: str) -> None:
        self._connection = connection
        self._prefix = prefix
        self._lock = threading.Lock()
        self._may_look: bool | None = None
        self._granted: dict[str, set[str]] = defaultdict(set)
        """The months that this object has given an index. They count also while the server cannot make them."""
        self._diverted: set[_Index] = set()
        """The months of which the shared index has documents, or is about to."""
        self._clear: dict[_Index, tuple[str, str]] = {}
        """The months of which it has none. That holds as long as both indices keep these uuids."""
        self._created: set[_Index] = set()

    def route(self, writes: Sequence[Write]) -> list[Write | None]:
        """Each write as it has to be sent, or None if the shared index may hold the document and does not answer."""
        with self._lock:
            if self._may_look is None and writes:
                self._may_look = self._probe(writes[0].dataset)
            return self._route(writes) if self._may_look else self._route_without_looking(writes)

    def forget(self) -> None:
        """Call when a write fails, since indices may be gone, or the credentials may gain privileges."""
        with self._lock:
            self._may_look = self._may_look or None
            self._created.clear()

    def _route(self, writes: Sequence[Write]) -> list[Write | None]:
        wanted = set(map(INDEX_OF, writes))
        uuids = self._existing(wanted)
        unindexed = self._denied_an_index(writes, wanted - uuids.keys(), uuids)
        self._diverted |= unindexed
        split = {index for index in wanted - unindexed if self._is_split(index, uuids)}
        routed: list[Write | None] = list(writes)
        if unindexed or split:
            doubtful = [other_address(write.address) for write in writes if INDEX_OF(write) in split]
            found = search.mget(self._connection, self._prefix, doubtful)
            for position, write in enumerate(writes):
                if INDEX_OF(write) in unindexed or found.get(other_address(write.address)) is not None:
                    routed[position] = in_other(write)
                elif INDEX_OF(write) in split and other_address(write.address) not in found:
                    routed[position] = None
        if wanted - uuids.keys():
            self._create(_indices_needed(routed) - uuids.keys())
        return routed

    def _route_without_looking(self, writes: Sequence[Write]) -> list[Write | None]:
        """Route by a fixed range of months, since these credentials cannot see where a first copy went."""
        routed: list[Write | None] = [
            write if not write.month or FIRST_MONTH <= write.month <= _LAST_MONTH_WITHOUT_LOOKING else in_other(write)
            for write in writes
        ]
        new = _indices_needed(routed) - self._created
        self._create(new)
        self._created |= new
        return routed

    def _probe(self, dataset: str) -> bool:
        path = path_of([index_name(self._prefix, dataset, "none")])
        return (
            self._connection.request("list the indices", "GET", path, allow={403, 404}).status != 403
            and search.probe_reading(self._connection, self._prefix, dataset, allow=(403,)).status != 403
        )

    def _existing(self, wanted: set[_Index]) -> dict[_Index, str]:
        """The uuids of these and of their shared indices. If one of these is missing, of all their datasets' too."""
        datasets = sorted({dataset for dataset, _ in wanted})
        names = [index_name(self._prefix, *index) for index in sorted(wanted | {(each, OTHER) for each in datasets})]
        found = self._listed(names) if 0 < len(names) <= _NAMES_IN_A_URL else {}
        return found if wanted <= found.keys() else self._listed(dataset_patterns(self._prefix, datasets))

    def _listed(self, patterns: list[str]) -> dict[_Index, str]:
        """An alias counts too: a lifecycle policy that shrinks an index leaves one under the old name."""
        ours = re.compile(f"{re.escape(self._prefix)}-([^-]+)(?:-({MONTH.pattern}|{OTHER}))?")
        return {
            (match[1], match[2] or ""): dig(index, "settings", "index", "uuid")
            for name, index in indices.listing(self._connection, patterns, "aliases").items()
            for match in map(ours.fullmatch, (name, *(dig(index, "aliases") or ())))
            if match
        }

    def _denied_an_index(self, writes: Sequence[Write], missing: set[_Index], uuids: dict[_Index, str]) -> set[_Index]:
        """Those of `missing` that get no index of their own, so that their documents go to the shared one."""
        for dataset in {dataset for dataset, _ in missing}:
            existing = {month for each, month in uuids if each == dataset}
            own = own_months((write for write in writes if write.dataset == dataset), existing | self._granted[dataset])
            self._granted[dataset] |= own - existing
        return {(dataset, month) for dataset, month in missing if month not in self._granted[dataset]}

    def _is_split(self, index: _Index, uuids: dict[_Index, str]) -> bool:
        """Whether the shared index may have documents of a month that has its own. No new ones go there any more."""
        dataset, month = index
        if not month or (dataset, OTHER) not in uuids:
            return False
        if index in self._diverted or index not in uuids:
            return True
        both = uuids[index], uuids[dataset, OTHER]
        if self._clear.get(index) == both:
            return False
        if self._other_lacks(dataset, month):
            self._clear[index] = both
            return False
        self._diverted.add(index)
        return True

    def _other_lacks(self, dataset: str, month: str) -> bool:
        """False if the server cannot tell."""
        path, unsure = path_of([index_name(self._prefix, dataset, OTHER)]), {400, 403, 404}
        reply = self._connection.request("refresh an index", "POST", f"{path}/_refresh", allow=unsure)
        if not dig(reply.body, "_shards", "successful") or dig(reply.body, "_shards", "failed"):
            return False
        start = start_of_month(month)
        body = {"size": 0, "query": {"range": {"@timestamp": {"gte": start, "lt": f"{start}||+1M"}}}}
        reply = self._connection.request(
            "search", "POST", f"{path}/_search?allow_partial_search_results=false", body, unsure
        )
        return bool(dig(reply.body, "hits", "total", "value") == 0)

    def _create(self, new: set[_Index]) -> None:
        if not new:
            return
        body = {}
        try:
            admin.install_templates(self._connection, self._prefix)
        except admin.TemplatesForbiddenError:
            # They may be missing, and then the server would guess the types for good.
            body = component_template(self._prefix).body["template"]
        for index in sorted(new):
            indices.create(self._connection, index_name(self._prefix, *index), body)


def _indices_needed(routed: list[Write | None]) -> set[_Index]:
    """The indices that have to exist. A delete needs none."""
    return {INDEX_OF(write) for write in routed if write and write.action != "delete"}
