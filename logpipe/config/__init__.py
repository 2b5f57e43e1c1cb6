"""Settings. Flags win over `LOGPIPE_*` variables, which win over the TOML file."""

from logpipe.config.loading import load_config, with_flags
from logpipe.config.tables import (
    RETIRE_SILENT_AFTER_SECONDS,
    AccountingConfig,
    Config,
    HoldsConfig,
    InputConfig,
    MetricsConfig,
    OutagesConfig,
    PrivacyConfig,
    QueuesConfig,
    ServerConfig,
    SpecConfig,
    SpoolConfig,
)
from logpipe.config.values import Duration, did_you_mean

__all__ = [
    "RETIRE_SILENT_AFTER_SECONDS",
    "AccountingConfig",
    "Config",
    "Duration",
    "HoldsConfig",
    "InputConfig",
    "MetricsConfig",
    "OutagesConfig",
    "PrivacyConfig",
    "QueuesConfig",
    "ServerConfig",
    "SpecConfig",
    "SpoolConfig",
    "did_you_mean",
    "load_config",
    "with_flags",
]
