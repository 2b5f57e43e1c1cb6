"""Slurm: why each account's jobs are pending, and whether it has had more than its share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from logpipe.analysis.queues.merging import STATUS
from logpipe.analysis.queues.model import Queue, commonest
from logpipe.analysis.queues.rows import PATH
from logpipe.analysis.queues.snapshots import Owner, Snapshots, StoredListing
from logpipe.analysis.series import series_of
from logpipe.parsers.base import Fields
from logpipe.phrases import spoken
from logpipe.stores.base import Store
from logpipe.stores.window import Window, milliseconds

_CLUSTER = "slurm.cluster"
_ACCOUNT = "slurm.account"
_USUAL_WIDTH = 12
"""squeue cuts a name to its column with no mark, and this is the account's width in the common layout."""
_OLD_SHARES_MS = 3_600_000
_MEANINGS = {
    "Resources": "the cluster is busy",
    "Priority": "other jobs go first",
    "Dependency": "another job must end first",
    "DependencyNeverSatisfied": "they can never start",
    "BeginTime": "not yet due",
    "ReqNodeNotAvail": "a node that they need is down or reserved",
    "JobArrayTaskLimit": "the array's own limit",
}

_Group = tuple[Literal["account", "partition"], str]


def latest_by_cluster(store: Store, window: Window, dataset: str) -> dict[Owner, list[StoredListing]]:
    """By host and cluster. A listing may name its cluster in a column only, and then can have several."""
    found: dict[Owner, list[StoredListing]] = defaultdict(list)
    for owner, listings in Snapshots(store, window, (dataset,), _CLUSTER).latest(_cluster_of):
        parts = [_by_cluster(listing.rows, owner.folder) for listing in listings]
        for part in sorted({part for each in parts for part in each} or {owner}):
            for listing, rows in zip(listings, (each.get(part, []) for each in parts), strict=True):
                marker = listing.marker | {"snapshot.rows": len(rows) + listing.missing_rows}
                found[part].append(replace(listing, marker=marker, rows=rows))
    return {owner: sorted(own, key=lambda listing: -listing.time_ms) for owner, own in found.items()}


def _cluster_of(record: Fields) -> Owner:
    return Owner(record["host.name"], record.get(_CLUSTER, ""))


def _by_cluster(rows: list[Fields], folder: str) -> dict[Owner, list[Fields]]:
    found: dict[Owner, list[Fields]] = defaultdict(list)
    for row in rows:
        owner = _cluster_of(row)
        found[owner if owner.cluster else owner._replace(folder=folder)].append(row)
    return found


class Shares:
    """Pairs clusters with the output of `sshare`. Both commands name their cluster only if asked to."""

    def __init__(self, clusters: Iterable[Owner], shares: Mapping[Owner, list[StoredListing]]) -> None:
        self._shares = shares
        self._clusters_on = Counter(owner.host for owner in clusters)
        self._on_host: dict[str, list[Owner]] = defaultdict(list)
        self._at_site: dict[tuple[str, str | None], list[Owner]] = defaultdict(list)
        for owner, listings in shares.items():
            self._on_host[owner.host].append(owner)
            self._at_site[owner.cluster, listings[0].marker.get("observer.site")].append(owner)

    def of(self, owner: Owner, site: str | None) -> list[Fields]:
        """The accounts' rows, newest first."""
        accounts = (row for each in self._listings(owner, site) for row in each.rows)
        rows = (row for row in accounts if row["event.action"] == "account_share")
        return sorted(rows, key=lambda row: row["snapshot.time"], reverse=True)

    def _listings(self, owner: Owner, site: str | None) -> list[StoredListing]:
        if owner in self._shares:
            return self._shares[owner]
        if owner.folder:
            unplaced = self._shares.get(Owner(owner.host), [])
            return [each for each in unplaced if series_of(each.marker[PATH]).place == owner.folder]
        on_host = self._on_host[owner.host]
        if len(on_host) == self._clusters_on[owner.host] == 1 and "" in (owner.cluster, on_host[0].cluster):
            return self._shares[on_host[0]]
        return [each for other in self._at_site[owner.cluster, site] if owner.cluster for each in self._shares[other]]


def slurm_queues(jobs: list[Fields], shares: Sequence[Fields], time_ms: int) -> Iterator[Queue]:
    groups: dict[_Group, list[Fields]] = defaultdict(list)
    for job in jobs:
        groups[
            ("account", job[_ACCOUNT]) if _ACCOUNT in job else ("partition", job.get("job.queue", "(unknown)"))
        ].append(job)
    by_account = {row[_ACCOUNT]: row for row in reversed(shares) if "slurm.share.over_served" in row}
    width = max((len(name) for kind, name in groups if kind == "account"), default=0)
    for (kind, name), members in groups.items():
        is_cut = kind == "account" and len(name) == width and _may_be_cut(name, members, shares)
        share = by_account.get(name) if kind == "account" and not is_cut else None
        counts, reasons = _counted(members)
        words = [_waiting(counts, reasons, members), *_fair_share(share, is_cut, time_ms)]
        yield Queue(
            name=name,
            kind=kind,
            why="; ".join(words) if reasons else "",
            pending=counts["pending"],
            held=counts["held"],
            running=counts["running"],
            details={
                "reasons": dict(reasons.most_common()),
                "level_fs": share and share.get("slurm.share.level_fs"),
                "over_share": share and share["slurm.share.over_served"],
            },
        )


def _counted(jobs: list[Fields]) -> tuple[Counter[str], Counter[str]]:
    """Tasks by status, and the waiting ones by reason."""
    counts: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for job in jobs:
        status, tasks = job.get(STATUS, ""), job.get("slurm.array.task_count", 1)
        counts[status] += tasks
        if status in ("pending", "held"):
            reasons[job.get("slurm.reason_code") or job.get("job.pending_reason", "no stated reason")] += tasks
    return counts, reasons


def _waiting(counts: Counter[str], reasons: Counter[str], jobs: list[Fields]) -> str:
    is_short = any("_[" in job["job.id"] and "slurm.array.task_count" not in job for job in jobs)
    amounts = ", ".join(f"{counts[status]:,} {status}" for status in ("pending", "held") if counts[status])
    explained = {
        f"for {reason}" + (f" ({_MEANINGS[reason]})" if reason in _MEANINGS else ""): amount
        for reason, amount in reasons.items()
    }
    return f"{'at least ' * is_short}{amounts}: {', '.join(commonest(Counter(explained)))}"


def _may_be_cut(account: str, jobs: list[Fields], shares: Sequence[Fields]) -> bool:
    """For a name that is as long as any in the listing. JSON and delimited rows have whole names."""
    delimited = re.compile(rf"(?:^|[|,;\t]){re.escape(account)}(?:$|[|,;\t])")
    if any(account not in job["message"] or delimited.search(job["message"]) for job in jobs):
        return False
    longer = (row[_ACCOUNT] for row in shares if row[_ACCOUNT] != account)
    return len(account) == _USUAL_WIDTH or any(name.startswith(account) for name in longer)


def _fair_share(share: Fields | None, is_cut: bool, time_ms: int) -> list[str]:
    if share is None:
        return ["no LevelFS, since squeue may have cut the name"] if is_cut else []
    level = share.get("slurm.share.level_fs")
    verdict = "over its share" if share["slurm.share.over_served"] else "within its share"
    age_ms = time_ms - milliseconds(share["snapshot.time"])
    when = f", {spoken(age_ms)} earlier" if age_ms > _OLD_SHARES_MS else ""
    return [f"{verdict} (LevelFS {'inf' if level is None else f'{level:g}'}{when})"]
