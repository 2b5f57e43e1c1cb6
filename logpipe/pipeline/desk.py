"""What a follower reads with, in the agent's own process or in a worker of `ingest`."""

from collections import Counter
from collections.abc import Callable

from logpipe.delivery.checkpoints import Checkpoints
from logpipe.enrich.enricher import Enricher
from logpipe.errors import InputError
from logpipe.parsers.base import Fields
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.batch import Batch
from logpipe.pipeline.checkpoint import Checkpoint
from logpipe.pipeline.documents import Origin, fingerprint
from logpipe.pipeline.identification import Known, New
from logpipe.pipeline.inputs import Input
from logpipe.pipeline.reading import Outlet, Reading
from logpipe.pipeline.recognition import recognise, sample_of
from logpipe.sources.content import Content
from logpipe.sources.names import as_text, stem
from logpipe.sources.trail import Trail


def settings_of(source: Input, destination: str) -> str:
    """All that decides what comes of a file. While it and the file stay the same, the file is not even opened."""
    config = source.config
    reading = str((source.host, source.timezone, config.year, config.format, config.columns))
    return fingerprint(destination, reading, *FORMATS)


class Desk:
    def __init__(self, checkpoints: Checkpoints, batch: Batch, enricher: Enricher, destination: str) -> None:
        self.checkpoints = checkpoints
        self.batch = batch
        self.enricher = enricher
        self.destination = destination
        self.observe: Callable[[Fields], None] = lambda event: None
        self.replace: Callable[[Known, int], bool] | None = None
        """Removes what a known file of this size stored, and says whether it did."""
        self._settings: dict[Input, str] = {}

    def settings_of(self, source: Input) -> str:
        if source not in self._settings:
            self._settings[source] = settings_of(source, self.destination)
        return self._settings[source]

    def begin_reading(
        self, path: str, source: Input, found: Known | New, content: Content, counts: Counter[str]
    ) -> Reading:
        outlet = Outlet(self.enricher, self.batch, self.observe, counts)
        if isinstance(found, New):
            return self._from_the_start(self.checkpoints.new_id(), Origin(source, stem(path), path), found, outlet)
        row, point, trail, is_copy, conflict = found
        row_id = self.checkpoints.new_id() if is_copy else row.id
        origin = Origin(source, point.name, path)
        if self.replace and self.replace(found, content.size()):
            form = recognise(sample_of(content, trail.start, point.name), source.config.format) or FORMATS[point.format]
            return self._from_the_start(row_id, origin, New(form, trail.start), outlet)
        if conflict:
            raise InputError(conflict)
        if is_copy and (original := point.state.get("fingerprint")):
            point.inherited.append((original, trail.end))
            point.state["fingerprint"] = fingerprint(original, as_text(path))
        reading = Reading(row_id, origin, point, trail, content.read(point.offset, trail.end - point.offset), outlet)
        if point.destination != self.destination:
            point.destination = self.destination
            reading.restart(reading.form)
        return reading

    def _from_the_start(self, row_id: int, origin: Origin, new: New, outlet: Outlet) -> Reading:
        source, trail = origin.input, Trail(new.start, new.form.steady_head)
        point = Checkpoint(
            origin.name,
            new.form.name,
            source.host,
            source.timezone,
            source.config.year,
            self.destination,
            trail.mark(),
            offset=new.start,
            columns=list(source.config.columns),
        )
        reading = Reading(row_id, origin, point, trail, b"", outlet)
        reading.overwrite = self.replace is not None
        return reading
