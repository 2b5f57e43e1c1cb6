"""How indices are named.

A prefix holds no dot, and a dataset is `system.kind` with no hyphen. So a pattern that reaches the first dot, such as
`logpipe-lsf.*`, matches no index of another prefix, not even of `logpipe-test`.
"""

from collections.abc import Iterable
from urllib.parse import quote

from logpipe.config.values import INDEX_PREFIX
from logpipe.errors import UsageError
from logpipe.schema import EVENT_DATASETS, OWN_DATASETS

DEFAULT_PREFIX = "logpipe"

_DATA_STREAM_TYPES = ("logs", "metrics", "synthetics", "traces")


def checked_prefix(prefix: str) -> str:
    if not INDEX_PREFIX.fullmatch(prefix):
        raise UsageError(
            f"bad index prefix {prefix!r}: use 1 to 40 lower-case letters, digits, '-' and '_', "
            "with a letter or digit first"
        )
    if prefix.partition("-")[0] in _DATA_STREAM_TYPES:
        raise UsageError(
            f"bad index prefix {prefix!r}: Elasticsearch turns such names into data streams, which can store an event "
            "twice; choose one that starts with another word"
        )
    return prefix


def index_name(prefix: str, dataset: str, month: str = "") -> str:
    return f"{prefix}-{dataset}-{month}" if month else f"{prefix}-{dataset}"


def system_pattern(prefix: str, dataset: str) -> str:
    """Covers the dataset and the others of its system, also those of later releases."""
    return f"{prefix}-{dataset.partition('.')[0]}.*"


def index_patterns(prefix: str) -> list[str]:
    """All indices of this prefix, and no others."""
    return sorted({system_pattern(prefix, dataset) for dataset in (*EVENT_DATASETS, *OWN_DATASETS)})


def dataset_patterns(prefix: str, datasets: Iterable[str]) -> list[str]:
    return [index_name(prefix, dataset, month) for dataset in datasets for month in ("", "*")]


def path_of(indices: Iterable[str]) -> str:
    return "/" + ",".join(quote(index, safe="*") for index in indices)
