"""Reads the config from its file, variables and flags, and names the key that is wrong."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from logpipe.config.tables import Config
from logpipe.config.values import did_you_mean
from logpipe.errors import UsageError

Model = TypeVar("Model", bound=BaseModel)


def load_config(path: Path | None = None) -> Config:
    values = _read(path) if path else {}
    try:
        return Config(**values)
    except ValidationError as error:
        where = f"{path} (or a LOGPIPE_* variable)" if path and _has_variables() else path or "LOGPIPE_* variables"
        # A mistyped key also leaves a required one missing, and is the better thing to name.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise UsageError(f"{where}: {_explain(first)}") from None
    except ValueError as error:
        raise UsageError(f"LOGPIPE_* variables: {error}") from None


def with_flags(table: Model, flags: Mapping[str, object]) -> Model:
    """A copy of `table` with those of `flags` that were given, checked as the file's values are."""
    checked = {}
    for name, value in flags.items():
        if value is not None:
            try:
                checked[name] = TypeAdapter(type(table).model_fields[name].rebuild_annotation()).validate_python(value)
            except ValidationError as error:
                raise UsageError(f"--{name.replace('_', '-')}: {problem_of(error.errors()[0])}") from None
    return table.model_copy(update=checked)


def with_store_flags(config: Config, data_dir: Path | None, es: str | None, index_prefix: str | None) -> Config:
    config = with_flags(config, {"data_dir": data_dir, "index_prefix": index_prefix})
    if not es:
        return config
    server = with_flags(config.elasticsearch, {"url": es}).model_copy(update={"cloud_id": None})
    return config.model_copy(update={"elasticsearch": server})


def _has_variables() -> bool:
    return any(name.startswith("LOGPIPE_") and name != "LOGPIPE_CONFIG" for name in os.environ)


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    for table in ("input", "accounting"):
        if isinstance(values.get(table), dict):
            raise UsageError(f"{path}: write each {table} as [[{table}]], with two brackets")
    if unknown := next((key for key in values if key not in Config.model_fields), None):
        raise UsageError(f"{path}: unknown key {unknown}{did_you_mean(unknown, Config.model_fields)}")
    for table in ("sites", "retention"):
        if isinstance(values.get(table), dict):
            values[table] = _with_dotted_keys(values[table])
    return dict(_beside(path.absolute().parent, values))


def _with_dotted_keys(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `ce1.example.org = ...` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _with_dotted_keys(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


_LOCATION_KEYS = (
    *("data_dir", "paths", "ca_file", "client_cert", "client_key", "rules"),
    *("client_cfg", "parser_cfg", "published", "cert_file", "key_file"),
)


def _beside(folder: Path, value: Any, key: str = "") -> Any:
    """Make the file's relative paths start at its own folder."""
    if isinstance(value, dict) and key != "sites":
        return {name: _beside(folder, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_beside(folder, item, key) for item in value]
    return str(folder / Path(value).expanduser()) if key in _LOCATION_KEYS and isinstance(value, str) else value


def _explain(error: ErrorDetails) -> str:
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"] if part != "[key]")
    if error["type"] != "extra_forbidden":
        return f"{place}: {problem_of(error)}"
    table: Any = Config
    for key in (part for part in error["loc"][:-1] if isinstance(part, str)):
        annotation = table.model_fields[key].annotation
        table = next(iter(get_args(annotation)), annotation)
    return f"unknown key {place}{did_you_mean(str(error['loc'][-1]), table.model_fields)}"


def problem_of(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    return "is required" if error["type"] == "missing" else message[0].lower() + message[1:]
