"""Checks a command's flags where they come without the command line: as a URL's text, or as Python's values."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, get_origin

from pydantic import TypeAdapter, ValidationError

from logpipe.config.loading import problem_of
from logpipe.config.values import did_you_mean
from logpipe.errors import UsageError


def as_arguments(flags: Mapping[str, object], *methods: Callable[..., object]) -> dict[str, Any]:
    """The flags as keyword arguments, of the types that these methods declare. One that is None is not given."""
    parameters = {
        name: each
        for method in methods
        for name, each in signature(method).parameters.items()
        if each.kind is not each.VAR_KEYWORD
    }
    arguments = {}
    for flag, value in flags.items():
        name = flag.replace("-", "_")
        if name not in parameters:
            hint = did_you_mean(name, parameters) or f"; there are {', '.join(parameters)}"
            raise UsageError(f"there is no flag {flag[:60]}{hint}")
        if value is not None:
            arguments[name] = _checked(parameters[name], value)
    return arguments


def _checked(parameter: Parameter, value: object) -> object:
    flag = f"--{parameter.name.replace('_', '-')}"
    if isinstance(value, date):
        value = value.isoformat()
    elif isinstance(value, str) and get_origin(parameter.annotation) is Sequence:
        value = [value]
    try:
        checked = TypeAdapter(parameter.annotation).validate_python(value)
    except ValidationError as error:
        raise UsageError(f"{flag}: {problem_of(error.errors()[0])}") from None
    if isinstance(checked, Path) and not isinstance(value, Path):  # or whoever reaches the console could read any file
        raise UsageError(f"{flag} names a file, which only the configuration can do here")
    if isinstance(checked, int) and not 0 <= checked < 2**31:
        raise UsageError(f"{flag}: give a number from 0 to {2**31 - 1:,}")
    return checked
