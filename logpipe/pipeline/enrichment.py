"""Builds the enricher that a config asks for."""

from collections.abc import Callable

from logpipe.config.tables import Config
from logpipe.enrich.clustering.model import Assignment
from logpipe.enrich.enricher import Enricher
from logpipe.enrich.pseudonyms import Pseudonyms
from logpipe.enrich.sites import Sites


def enricher_for(config: Config, assign_cause: Callable[[str], Assignment]) -> Enricher:
    key = config.privacy.hash_users_key
    pseudonyms = Pseudonyms(key.get_secret_value()) if key else None
    return Enricher(Sites(config.sites), assign_cause, config.privacy.redact_secrets, pseudonyms)
