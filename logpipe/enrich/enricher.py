"""Applies every enrichment to an event, in the order that keeps secrets and names out of the later ones."""

from collections.abc import Callable

from logpipe.causes.model import Assignment
from logpipe.config.tables import Config
from logpipe.enrich.pseudonyms import Pseudonyms
from logpipe.enrich.redaction import redact_events
from logpipe.enrich.sites import Sites
from logpipe.parsers.base import Fields, State
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS


class Enricher:
    """Removes an event's secrets, and adds its pseudonyms, its site and its cause, as the config says."""

    def __init__(self, config: Config, assign_cause: Callable[[str, int], Assignment]) -> None:
        key = config.privacy.hash_users_key
        self.pseudonyms = Pseudonyms(key.get_secret_value()) if key else None
        self.redact_secrets = config.privacy.redact_secrets
        self.sites = Sites(config.sites)
        self.assign_cause = assign_cause

    def redact(self, *events: Fields, state: State | None = None) -> None:
        """Remove the secrets from events of one file, given in its order.

        `state` is the file's own, and carries a secret that goes on in the next call's events.
        """
        if self.redact_secrets:
            redact_events(events, {} if state is None else state)

    def label(self, event: Fields, input_site: str | None) -> None:
        """Give a redacted event its pseudonyms, its site and its cause."""
        if self.pseudonyms:
            self.pseudonyms.apply(event)
        if site := self.sites.of(event, input_site):
            event["site.name"] = site
        reason = event.get("hold.reason") or event.get("htcondor.error")
        if reason and event.get("event.dataset") != DAEMONS:  # its holds are copies, and not counted
            pattern, cluster, _ = self.assign_cause(reason, event.get("hold.code", 0))
            event["hold.signature"] = pattern.signature
            event["hold.cluster.id"] = cluster.id
            event["hold.cluster.template"] = cluster.template
            event["hold.category"] = cluster.category
