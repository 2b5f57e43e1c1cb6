"""The Python interface behind `logpipe.parse` and `logpipe.open`. It gives what the commands print as JSON."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, overload

import orjson

from logpipe.answers import Answers
from logpipe.config.loading import load_config, with_store_flags
from logpipe.config.tables import Config
from logpipe.errors import InputError, UsageError
from logpipe.pipeline.destination import open_store

Data = dict[str, Any]
File = str | os.PathLike[str]
When = str | date
"""What `--since` takes, or a date or a datetime. One that states no zone is UTC."""

logging.getLogger("logpipe").addHandler(logging.NullHandler())  # or Python prints warnings that nobody asked for


class Client:
    """Asks one store. Each method takes the flags of its command, and returns what that prints with `--json`.

    It only reads, and each call sees the events that are stored by then. Close it, or use it in a `with` block.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._store = open_store(config)

    @overload
    def search(
        self,
        query: str = "",
        *,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        limit: int | None = None,
        fields: str | Sequence[str] | None = None,
    ) -> list[Data]: ...

    @overload
    def search(
        self,
        query: str = "",
        *,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        limit: int | None = None,
        by: str,
    ) -> Data: ...

    @overload
    def search(
        self,
        query: str = "",
        *,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        count: Literal[True],
    ) -> int: ...

    def search(self, query: str = "", **flags: Any) -> Any:
        """The newest 50 events that match, or all with `limit=0`. With `by` their groups, with `count` their number."""
        found = self._ask("search", {"query": query, **flags})
        return found.get("events", found.get("count", found))

    def holds(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        ce: str | None = None,
        submit_host: str | None = None,
        user: str | None = None,
        category: str | None = None,
        cluster: str | None = None,
        incident: str | None = None,
        action: str | None = None,
        new: bool = False,
        active: bool = False,
        by: str | None = None,
        limit: int | None = None,
        ids: bool = False,
        all: bool = False,
    ) -> Data:
        """The causes of HTCondor's holds, ranked. With `ids`, the commands that release the jobs, as text."""
        flags = {name: value for name, value in locals().items() if name not in ("ids", "all")}
        if all and not ids:
            raise UsageError("all goes with ids")
        return self._ask("releases", flags | {"everything": all}) if ids else self._ask("holds", flags)

    def outages(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        ce: str | None = None,
        incident: str | None = None,
        ticket: bool = False,
    ) -> Data:
        """The times when a CE or a submit host failed, and their holds. With `ticket`, also the text for the site."""
        flags = {name: value for name, value in locals().items() if name != "ticket"}
        if ticket and incident is None:
            raise UsageError("ticket needs an incident")
        return self._ask("ticket" if ticket else "outages", flags)

    def jobs(
        self,
        *,
        by: str = "site",
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        ce: str | None = None,
        limit: int | None = None,
    ) -> Data:
        """The failure rates of sites, CEs, worker nodes or users, and the suspect nodes."""
        return self._ask("jobs", locals())

    def queues(self, *, since: When | None = None, until: When | None = None, site: str | None = None) -> Data:
        """Why work waits in each queue, by the latest snapshots."""
        return self._ask("queues", locals())

    def accounting(
        self,
        *,
        client_cfg: File | None = None,
        parser_cfg: File | None = None,
        published: File | None = None,
        month: str | None = None,
        since: When | None = None,
        until: When | None = None,
        site: str | None = None,
        vo: str | None = None,
        finding: str | Sequence[str] = (),
    ) -> Data:
        """What APEL will publish, and each job that it will lose or miscount."""
        client_cfg, parser_cfg, published = map(_path, (client_cfg, parser_cfg, published))
        return self._ask("accounting", locals())

    def job(self, job_id: str | int, *, host: str | None = None, all: bool = False, limit: int | None = None) -> Data:
        """The timeline of each job with this id. `jobs` is empty if there is none."""
        return self._ask("job", {"job_id": str(job_id), "host": host, "unfolded": all, "limit": limit})

    def close(self) -> None:
        """Close the connections to a server."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<logpipe client of {self._store.name}>"

    def _ask(self, command: str, given: Mapping[str, object]) -> Data:
        flags = {name: value for name, value in given.items() if value is not self and value is not None}
        return _as_printed(Answers(self._store, self._config).ask(command, flags))


def settings(
    file: File | None, data_dir: File | None = None, es: str | None = None, index_prefix: str | None = None
) -> Config:
    """As for a command, an argument overrides a variable, which overrides the file."""
    config = load_config(_path(file or os.environ.get("LOGPIPE_CONFIG")))
    return with_store_flags(config, _path(data_dir), es, index_prefix)


def events_of(file: Path, config_file: File | None, flags: Mapping[str, object]) -> Iterator[Data]:
    from logpipe.pipeline.parsing import FileParser

    try:
        yield from map(_as_printed, FileParser(settings(config_file), flags).events(file.expanduser()))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _path(file: File | None) -> Path | None:
    return Path(file).expanduser() if file else None


def _as_printed(document: Data) -> Data:
    """With JSON's types alone, and nothing shared with a cache that the caller could change."""
    return dict(orjson.loads(orjson.dumps(document)))
