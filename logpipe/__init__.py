"""The log pipeline for grid and batch systems. `parse` reads a file, and `open` asks a store.

These two, the `Client` that `open` gives and `logpipe.errors` are the public interface. Every command imports this
module, so it loads the rest only when it is called.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logpipe import errors

if TYPE_CHECKING:
    from logpipe.client import Client

__all__ = ["errors", "open", "parse"]


def parse(
    path: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    format: str | None = None,
    pattern: str | None = None,
    columns: str | Sequence[str] | None = None,
    timezone: str | None = None,
    year: int | None = None,
    site: str | None = None,
    host: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield the events of a file as `logpipe parse` prints them, with secrets removed. Nothing is stored."""
    from logpipe.client import events_of

    flags = {"format": format, "pattern": pattern, "columns": columns, "timezone": timezone, "year": year}
    return events_of(Path(path), config, flags | {"site": site, "host": host})


def open(
    data_dir: str | os.PathLike[str] | None = None,
    *,
    es: str | None = None,
    index_prefix: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> "Client":
    """Open the embedded store in `data_dir`, or the search server at the URL `es`, for reading."""
    from logpipe.client import Client, settings

    return Client(settings(config, data_dir, es or os.environ.get("LOGPIPE_ES"), index_prefix))
