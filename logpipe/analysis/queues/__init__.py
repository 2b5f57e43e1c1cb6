"""Why work waits, by the latest snapshot of each schedd and cluster."""

from logpipe.analysis.queues.future import FutureSnapshot, future_snapshots
from logpipe.analysis.queues.model import Queue, Source
from logpipe.analysis.queues.sources import find_queues, rank

__all__ = ["FutureSnapshot", "Queue", "Source", "find_queues", "future_snapshots", "rank"]
