"""What APEL requires of its files: its limits and its required keys, in one place.

They come from `schemas/client.sql`, `bin/parser.py` and `bin/client.py` of `APEL_VERSION`, and hold for a database in
strict SQL mode, which is the default of MariaDB and MySQL.
"""

from typing import NamedTuple

APEL_VERSION = "2.5.0"
RULES_VERSION = 1
"""Stored with each line. Raise it when a line has to be read again before the accounting can judge it."""

BLOCK_LINES = 1000
"""So many parsed lines go into the database in one transaction."""
EARLIEST_END = -86_400
LATEST_END = 28 * 86_400
"""A job joins a blah line if it ends within these seconds of its timestamp. The latest is not included."""
FUTURE_END = 2 * 86_400
"""The unloader stops at a job that ends further ahead than this."""

LONGEST_ID = 60
LONGEST_ACCOUNT = 20
"""Of a Unix user or group. Lengths count characters, and not bytes."""
LONGEST_QUEUE = 100
LONGEST_BLAH_VALUE = 255
LONGEST_SITE = 50
INT_LIMIT = 2**31
"""Durations and counts lie below this."""
BIGINT_LIMIT = 2**63
NULLS = ("", "none", "null")
"""APEL takes these values, in any case, for no value."""

SLURM_STATES = ("CANCELLED", "COMPLETED", "FAILED", "NODE_FAIL", "PREEMPTED", "TIMEOUT")
BATCH_TYPES = ("HTCondor", "LSF", "PBS", "SGE", "SLURM")
NEED_PARALLEL = ("LSF", "PBS", "SGE")
"""APEL counts their cores only with `parallel = true`."""

REST_OF_FILE, REST_OF_RUN, ALL_JOBS, OTHER_MONTHS = "rest_of_file", "rest_of_run", "all_jobs", "other_months"
REACH = {
    "job_id_too_long": REST_OF_FILE,
    "fqan_unusable": REST_OF_FILE,
    "value_refused": REST_OF_FILE,
    "not_utf8": REST_OF_RUN,
    "negative_value": ALL_JOBS,
    "end_before_start": ALL_JOBS,
    "value_missing": ALL_JOBS,
}
"""The problems that cost more than their own line, and what goes down with them."""

TRUE = "(?i:1|yes|true|on)"
_FLAG = f"{TRUE}|(?i:0|no|false|off)"
_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"


class Key(NamedTuple):
    """A key of a configuration file, without which, or with a wrong value of which, APEL stops."""

    section: str
    name: str
    example: str
    """A value to suggest."""
    form: str = _FLAG
    """Matches the values that APEL accepts."""
    when: tuple[str, str, str] | None = None
    """APEL reads it only if this section's key has a value that matches this."""
    is_optional: bool = False


_OF_BOTH = (
    Key("logging", "logfile", "<a file>", ".+"),
    Key("logging", "level", "INFO", "DEBUG|INFO|WARN|ERROR|CRITICAL"),
    Key("logging", "console", "false"),
    Key("db", "hostname", "localhost", ".*"),
    Key("db", "port", "3306", "[0-9]+"),
    Key("db", "name", "apelclient", ".+"),
    Key("db", "username", "apel", ".*"),
    Key("db", "password", "<its password>", ".*"),
)
_BLAH, _BATCH = ("blah", "enabled", TRUE), ("batch", "enabled", TRUE)
PARSER_KEYS = (
    *_OF_BOTH,
    Key("site_info", "site_name", f"<up to {LONGEST_SITE} characters>", f".{{1,{LONGEST_SITE}}}"),
    Key("site_info", "lrms_server", "<the batch server's name>", ".+"),
    Key("blah", "enabled", "true"),
    Key("blah", "dir", "<the folder of the blah files>", ".+", _BLAH),
    Key("blah", "subdirs", "false", when=_BLAH),
    Key("blah", "reparse", "false", when=_BLAH, is_optional=True),
    Key("batch", "enabled", "true"),
    Key("batch", "type", f"<one of {', '.join(BATCH_TYPES)}>", "|".join(BATCH_TYPES), _BATCH),
    Key("batch", "dir", "<the folder of the batch files>", ".+", _BATCH),
    Key("batch", "subdirs", "false", when=_BATCH),
    Key("batch", "reparse", "false", when=_BATCH, is_optional=True),
    Key("batch", "parallel", "true", when=_BATCH, is_optional=True),
    Key("batch", "scale_host_factor", "false", when=("batch", "type", "LSF"), is_optional=True),
    Key("batch", "ge_ms_timestamps", "false", when=("batch", "type", "SGE"), is_optional=True),
)
_BDII, _LOCAL = ("spec_updater", "enabled", TRUE), ("joiner", "local_jobs", TRUE)
_UNLOADER, _GAP = ("unloader", "enabled", TRUE), ("unloader", "interval", "gap")
CLIENT_KEYS = (
    *_OF_BOTH,
    Key("spec_updater", "enabled", "false"),
    Key("spec_updater", "ldap_host", "<a BDII>", ".*", _BDII),
    Key("spec_updater", "ldap_port", "2170", "[0-9]+", _BDII),
    Key("spec_updater", "lrms_server", "<as in parser.cfg>", ".+", _LOCAL),
    Key("spec_updater", "spec_type", "HEPscore23", ".*", _LOCAL),
    Key("spec_updater", "spec_value", "<score per core>", r"\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE].?[0-9]+)?", _LOCAL),
    Key("joiner", "enabled", "true", TRUE),
    Key("joiner", "local_jobs", "false"),
    Key("unloader", "enabled", "true", TRUE),
    Key("unloader", "dir_location", "/var/spool/apel/", ".*", _UNLOADER),
    Key("unloader", "send_summaries", "false", when=_UNLOADER),
    Key("unloader", "send_ur", "false", when=_UNLOADER),
    Key("unloader", "interval", "latest", "latest|gap|all", _UNLOADER),
    Key("unloader", "withhold_dns", "false", when=_UNLOADER),
    Key("unloader", "dict_benchmark_type", "false", when=_UNLOADER),
    Key("unloader", "gap_start", "<YYYY-MM-DD>", _DATE, _GAP),
    Key("unloader", "gap_end", "<YYYY-MM-DD>", _DATE, _GAP),
)
