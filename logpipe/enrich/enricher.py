"""Applies every enrichment to an event, in the order that keeps secrets and names out of the later ones."""

from collections.abc import Callable
from dataclasses import dataclass

from logpipe.causes.model import Assignment
from logpipe.enrich.pseudonyms import Pseudonyms
from logpipe.enrich.redaction import redact_events
from logpipe.enrich.sites import Sites
from logpipe.parsers.base import Fields, State


@dataclass(frozen=True)
class Enricher:
    sites: Sites
    assign_cause: Callable[[str], Assignment]
    redact_secrets: bool = True
    pseudonyms: Pseudonyms | None = None

    def redact(self, *events: Fields, state: State | None = None) -> None:
        """The events are in their file's order. `state` is the file's, unless they are its first."""
        if self.redact_secrets:
            redact_events(events, {} if state is None else state)

    def label(self, event: Fields, input_site: str | None) -> None:
        """Give a redacted event its pseudonyms, its site and its cause."""
        if self.pseudonyms:
            self.pseudonyms.apply(event)
        if site := self.sites.of(event) or input_site:
            event["site.name"] = site
        if reason := event.get("hold.reason") or event.get("htcondor.error"):
            pattern, cluster, _ = self.assign_cause(reason)
            event["hold.signature"] = pattern.signature
            event["hold.cluster.id"] = cluster.id
            event["hold.cluster.template"] = cluster.template
            event["hold.category"] = cluster.category
