"""Every key of the config, with its type and default."""

import os
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from logpipe.config.values import (
    COMMA_SEPARATED,
    ONE_OR_MANY,
    SPACE_SEPARATED,
    Command,
    Duration,
    Hosts,
    IndexPrefix,
    Location,
    Name,
    Url,
    Words,
    Zone,
    one_of,
)
from logpipe.parsers.plain.log import DATASET as TEXT
from logpipe.parsers.registry import DATASETS
from logpipe.schema import EVENT_DATASETS, OWN_DATASETS
from logpipe.sources.content import DEFAULT_MAX_EXPANSION

RETIRE_SILENT_AFTER_SECONDS = 7 * 86_400.0
MISSED_HEARTBEATS = 3
_DELIVERY_MS = 5000
"""A heartbeat takes a moment to pass the spool and become searchable, however short its interval."""

_ANNOUNCED = ("incidents", "nodes", "accounting", "sources")
_TEXT_IN_FULL = BeforeValidator(lambda name: TEXT if name == "text" else name)


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "logpipe"


def silent_after_ms(interval_seconds: float) -> int:
    """How long after its last heartbeat an input counts as silent."""
    return round(MISSED_HEARTBEATS * interval_seconds * 1000) + _DELIVERY_MS


class ConfigTable(BaseModel):
    """The base of each table in the config file. It refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class InputConfig(ConfigTable):
    """One `[[input]]` table: files, a command or a URL, and how to read them."""

    paths: Annotated[tuple[Location, ...], ONE_OR_MANY] = ()
    command: Command = ()
    url: Url | None = None
    ca_file: Location | None = None
    allow_credentials_over_http: Hosts = ()
    interval: Duration = 300.0
    timeout: Duration = 60.0
    name: Name | None = None
    site: Name | None = None
    host: Name | None = None
    timezone: Zone | None = None
    year: Annotated[int, Field(ge=1970, le=9999)] | None = None
    format: Annotated[str, _TEXT_IN_FULL, one_of(DATASETS)] | None = None
    pattern: str | None = None
    columns: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    attributes: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    memory_unit: Annotated[str, one_of(("KB", "MB", "GB", "TB"))] | None = None
    exclude: Words = ()
    ignore_older: Duration | None = None
    scan_interval: Duration | None = None
    drop_actions: Words = ()
    state_dump_interval: Duration | None = None
    fair_share_threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    max_expansion: Annotated[float, Field(gt=0)] = DEFAULT_MAX_EXPANSION

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.paths, self.command, self.url))) != 1:
            raise ValueError("give one of paths, command and url")
        polling = {"interval", "timeout", "ca_file", "allow_credentials_over_http"}
        if self.paths and (key := min(self.model_fields_set & polling, default=None)):
            raise ValueError(f"{key} is for a command or a url; files have scan_interval")
        return self


class ServerConfig(ConfigTable):
    """The `[elasticsearch]` table: how to reach the search server, if there is one."""

    url: Annotated[tuple[SecretStr, ...], NoDecode, COMMA_SEPARATED] = ()
    cloud_id: str | None = None
    api_key: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Location | None = None
    client_cert: Location | None = None
    client_key: Location | None = None
    insecure_skip_tls_verify: bool = False
    allow_credentials_over_http: Annotated[Hosts, NoDecode] = ()
    timeout_seconds: Annotated[float, Field(gt=0)] = 30.0


class SpoolConfig(ConfigTable):
    """The `[spool]` table: how much may wait for the store, and how long `ingest` keeps trying."""

    max_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(2**30)
    give_up_after: Duration = 30.0


class PrivacyConfig(ConfigTable):
    """The `[privacy]` table: whether secrets are removed, and whether users get pseudonyms."""

    redact_secrets: bool = True
    hash_users_key: Annotated[SecretStr, Field(min_length=16)] | None = None


class MetricsConfig(ConfigTable):
    """The `[metrics]` table: where an agent serves /metrics and /health."""

    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    address: str = "127.0.0.1"


class AlertsConfig(ConfigTable):
    """The `[alerts]` table: who is told after each round of `correlate`, and of what."""

    notify: Annotated[tuple[SecretStr, ...], NoDecode, SPACE_SEPARATED] = ()
    announce: Annotated[tuple[Annotated[str, one_of((*_ANNOUNCED, "downtimes"))], ...], NoDecode, COMMA_SEPARATED] = (
        _ANNOUNCED
    )
    max_age: Annotated[Duration, Field(le=30 * 86_400)] = 86_400.0
    allow_credentials_over_http: Annotated[Hosts, NoDecode] = ()


class ConsoleConfig(ConfigTable):
    """The `[console]` table: where `serve` listens, who may use it, and how long a request may take."""

    address: Name = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8380
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    timeout: Annotated[Duration, Field(le=3600)] = 30.0
    cert_file: Location | None = None
    key_file: Location | None = None


class HoldsConfig(ConfigTable):
    """The `[holds]` table: the operator's own rule files for the causes of holds."""

    rules: Annotated[tuple[Location, ...], NoDecode, ONE_OR_MANY] = ()


class OutagesConfig(ConfigTable):
    """docs/outages.md gives the reason for each value."""

    min_jobs: Annotated[int, Field(ge=1)] = 5
    rate_factor: Annotated[float, Field(gt=1, le=1000)] = 3.0
    min_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    min_ces: Annotated[int, Field(ge=2)] = 3
    job_categories: Annotated[Words, NoDecode] = ("memory", "walltime", "executable", "job_setup")
    burst_gap: Annotated[Duration, Field(le=604_800)] = 2700.0
    flap_gap: Annotated[Duration, Field(le=604_800)] = 1800.0
    min_down: Annotated[Duration, Field(le=604_800)] = 600.0
    min_stall: Annotated[Duration, Field(ge=60, le=604_800)] = 420.0
    max_wait: Annotated[Duration, Field(ge=60, le=604_800)] = 14_400.0
    retire_after: Annotated[Duration, Field(ge=3600, le=90 * 86_400)] = 3 * 86_400.0
    margin: Annotated[Duration, Field(le=604_800)] = 900.0
    baseline: Annotated[Duration, Field(ge=7200, le=90 * 86_400)] = 86_400.0


class QueuesConfig(ConfigTable):
    """The `[queues]` table: the limits by which a queue counts as blocked or starved."""

    limits: dict[Name, Annotated[int, Field(gt=0)]] = {}
    held_timeout: Duration = 7200.0
    starved_critical_after: Duration = 3600.0


class SpecConfig(ConfigTable):
    """One `[[accounting.spec]]` table: a CE's benchmark value, and the days on which it holds."""

    ce: Name
    type: Annotated[str, Field(pattern="(?i)^(HEPSPEC|HEPscore23|Si2k)$")]
    value: Annotated[float, Field(gt=0, le=9_999_999)]
    since: date | None = None
    until: date | None = None

    @model_validator(mode="after")
    def _has_a_period(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until, which is the first day on which the value no longer holds")
        return self


class AccountingConfig(ConfigTable):
    """One `[[accounting]]` table: a site's APEL configuration, and where its messages are."""

    site: Name | None = None
    client_cfg: Location | None = None
    parser_cfg: Location | None = None
    published: Location | None = None
    spec: tuple[SpecConfig, ...] = ()


class Config(BaseSettings):
    """All settings, from the TOML file and the `LOGPIPE_*` variables."""

    model_config = SettingsConfigDict(
        env_prefix="LOGPIPE_", env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    data_dir: Location = Field(default_factory=_default_data_dir)
    index_prefix: IndexPrefix = "logpipe"
    site: Name | None = None
    host: Name | None = None
    timezone: Zone | None = None
    heartbeat_interval: Duration = 60.0
    correlate_in_run: bool = True
    retire_silent_after: Duration = RETIRE_SILENT_AFTER_SECONDS
    input: tuple[InputConfig, ...] = ()
    sites: dict[Name, Name] = {}
    elasticsearch: ServerConfig = ServerConfig()
    spool: SpoolConfig = SpoolConfig()
    privacy: PrivacyConfig = PrivacyConfig()
    metrics: MetricsConfig = MetricsConfig()
    alerts: AlertsConfig = AlertsConfig()
    console: ConsoleConfig = ConsoleConfig()
    holds: HoldsConfig = HoldsConfig()
    queues: QueuesConfig = QueuesConfig()
    outages: OutagesConfig = OutagesConfig()
    accounting: tuple[AccountingConfig, ...] = ()
    retention: dict[Annotated[str, one_of((*EVENT_DATASETS, *OWN_DATASETS))], Duration] = {}

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["env_settings"], sources["init_settings"]  # the file's values arrive as keyword arguments
