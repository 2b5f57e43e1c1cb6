"""Lets an analysis run on files, by ingesting them into a store in a temporary folder."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from logpipe.cli.options import inputs_of, open_store
from logpipe.config.tables import Config, ServerConfig
from logpipe.errors import InputError
from logpipe.parsers.base import SNAPSHOT, UNPARSED
from logpipe.parsers.listing import FAILED
from logpipe.phrases import counted
from logpipe.pipeline.ingestion import IngestSummary, ingest
from logpipe.pipeline.parsing import STANDARD_INPUT
from logpipe.schema import EVENT_DATASETS
from logpipe.sources.discovery import describe
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Equals, Not, Wildcard

log = logging.getLogger(__name__)

_FILES_NAMED = 10


class TemporaryStore(NamedTuple):
    """A store that holds the events of the given files, for as long as one command runs."""

    store: Store
    is_complete: bool
    """Every file could be read. Errors have named the others."""


@contextmanager
def temporary_store(config: Config, files: Sequence[Path], flags: Mapping[str, object]) -> Iterator[TemporaryStore]:
    """Neither the data directory nor the server of `config` is touched, and nothing is left behind."""
    with TemporaryDirectory(prefix="logpipe-") as folder:
        config = config.model_copy(update={"data_dir": Path(folder, "data"), "elasticsearch": ServerConfig()})
        paths = [_readable_twice(file, Path(folder, str(number))) for number, file in enumerate(files)]
        with _named_as_given({str(path): str(file) for path, file in zip(paths, files, strict=True) if path != file}):
            summary = ingest(config, inputs_of(config, paths, **flags))
            _warn_of_files(summary)
        with open_store(config) as store:
            _warn_of_gaps(summary, store)
            for path, file in zip(paths, files, strict=True):
                if path != file and summary.is_complete:
                    _require_records(store, path, file)
            yield TemporaryStore(store, summary.is_complete)


def _require_records(store: Store, copy: Path, pipe: Path) -> None:
    """A pipe does not tell whether its command worked, so nothing readable in it is an error."""
    own, failed = Equals("log.file.path", str(copy)), Wildcard("snapshot.dataset", f"*{FAILED}")
    if not newest(store, where((*(each for each in EVENT_DATASETS if each != UNPARSED), SNAPSHOT), own, Not(failed))):
        raise InputError(
            f"{pipe}: there is nothing to read. Either the command failed, or the queue is empty: "
            "condor_q -l and -json print nothing in both cases, while condor_q -hold tells them apart"
        )


def _readable_twice(file: Path, spare_folder: Path) -> Path:
    """Standard input and pipes are copied aside. A file behind `<` keeps its time, which undated records go by."""
    is_standard_input = str(file) == STANDARD_INPUT
    if not (is_standard_input or (os.path.exists(file) and file.is_fifo())):  # noqa: PTH110 - it never raises
        return file
    spare_folder.mkdir()
    copy = spare_folder / "input"
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if is_standard_input else file.open("rb") as source:
            with copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            if source.seekable():
                os.utime(copy, (os.fstat(source.fileno()).st_mtime,) * 2)
    except OSError as error:
        raise InputError(f"{file}: {describe(error)}") from error
    return copy


@contextmanager
def _named_as_given(names: Mapping[str, str]) -> Iterator[None]:
    """Make errors name a pipe as the user gave it, such as `-`, and not by the path of its copy."""

    def rename(record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            record.args = tuple(names.get(each, each) if isinstance(each, str) else each for each in record.args)
        return True

    loggers = logging.getLogger(ingest.__module__), log
    for logger in loggers:
        logger.addFilter(rename)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(rename)


def _warn_of_files(summary: IngestSummary) -> None:
    for path, warning in summary.with_warning.first[:_FILES_NAMED]:
        log.warning("%s: %s", path, warning)
    if (others := summary.with_warning.count - _FILES_NAMED) > 0:
        log.warning("text that gives no event is also in %s", counted(others, "other file"))


def _warn_of_gaps(summary: IngestSummary, store: Store) -> None:
    if summary.stuck:
        log.error("%s", summary.stuck)
    if summary.skipped.count:
        log.info("skipped %s, which `logpipe ingest --dry-run` names", counted(summary.skipped.count, "file"))
    if unparsed := newest(store, where((UNPARSED,))):
        amount = counted(summary.counts["unparsed"], "record")
        log.warning("%s not understood, such as: %s", amount, unparsed["error.message"])
