"""`client.cfg`: the site's benchmark values, and what it publishes."""

import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from itertools import count
from pathlib import Path
from typing import NamedTuple

from logpipe.apel_config.ini import Ini

_SPECS = "spec_updater"
_SPEC_KEY = re.compile(r"manual_spec([0-9]{1,9})")
_UNITS_PER_HS06 = {"hepspec": 1, "hepscore23": 1, "si2k": 250}
_LARGEST_VALUE = 9_999_999


class Benchmark(NamedTuple):
    """A benchmark's name and its score."""

    type: str
    value: Decimal
    """For one core."""

    @classmethod
    def of(cls, kind: str, value: float) -> "Benchmark":
        """APEL's table keeps three decimals."""
        return cls(kind, Decimal(repr(value)).quantize(Decimal("0.001"), ROUND_HALF_UP))

    @property
    def is_valid(self) -> bool:
        return self.type.lower() in _UNITS_PER_HS06

    @property
    def hs06(self) -> Decimal:
        """0 for a type that is not even a known one with spaces around it."""
        units = _UNITS_PER_HS06.get(self.type.strip().lower())
        return self.value / units if units else Decimal(0)

    def __str__(self) -> str:
        return f"{self.type},{self.value.normalize():f}"


class ManualSpec(NamedTuple):
    """A line of `client.cfg` that gives a CE its benchmark value."""

    key: str
    ce: str
    benchmark: Benchmark


@dataclass(frozen=True)
class ClientCfg:
    """The settings of `client.cfg` that decide which jobs are published, and at what value."""

    path: Path
    site: str
    specs: tuple[ManualSpec, ...]
    stranded: tuple[ManualSpec, ...]
    """Those past a gap in the numbering, which APEL never reads."""
    local_spec: ManualSpec | None
    """With `local_jobs`. Its `ce` is the batch server's name."""
    include_vos: frozenset[str] | None
    exclude_vos: frozenset[str]
    warnings: tuple[str, ...]

    def publishes(self, vo: str) -> bool:
        if self.include_vos is not None:
            return vo.lower() in self.include_vos
        return vo.lower() not in self.exclude_vos


def read_client_cfg(path: Path) -> ClientCfg:
    ini = Ini(path, _SPECS, "client.cfg")
    site = ini.required(_SPECS, "site_name")
    specs, stranded = _manual_specs(ini)
    local_spec = _local_spec(ini) if ini.flag("joiner", "local_jobs") else None
    include, exclude = _vos(ini, "include_vos"), _vos(ini, "exclude_vos")
    if include is not None and not any(include):
        ini.warn("include_vos is empty, so APEL publishes no VO at all; comment it out to publish all")
    if ini.flag(_SPECS, "enabled"):
        ini.warn("APEL also takes specs from the BDII, which logpipe cannot see; give them as [[accounting.spec]]")
    for section in ("joiner", "unloader"):
        if not ini.flag(section, "enabled", default=True):
            ini.warn(f"[{section}] is not enabled, so this client publishes no new job")
    return ClientCfg(path, site, specs, stranded, local_spec, include, exclude or frozenset(), tuple(ini.warnings))


def _manual_specs(ini: Ini) -> tuple[tuple[ManualSpec, ...], tuple[ManualSpec, ...]]:
    numbers = {key: int(match[1]) for key in ini.keys(_SPECS) if (match := _SPEC_KEY.fullmatch(key))}
    missing = next(number for number in count(1) if f"manual_spec{number}" not in numbers)
    read = dict.fromkeys(f"manual_spec{number}" for number in range(1, missing))
    unread = sorted((key for key in numbers if key not in read and ini.get(_SPECS, key)), key=numbers.__getitem__)
    if unread:
        ini.warn(f"there is no manual_spec{missing}, so APEL never reads {', '.join(unread)}")
    return tuple(_manual_spec(ini, key) for key in read), tuple(_manual_spec(ini, key) for key in unread)


def _manual_spec(ini: Ini, key: str) -> ManualSpec:
    parts = (ini.get(_SPECS, key) or "").split(",")
    if len(parts) < 3:
        raise ini.error(_SPECS, key, "is not <CE id>,<type>,<value per core>, which stops APEL too")
    ce, kind, value, *surplus = parts
    if surplus:
        ini.warn(f"{key} has more than two commas, and APEL ignores what follows the third; a decimal mark is a dot")
    if ce != ce.strip() or kind != kind.strip():
        ini.warn(f"{key} has a space beside a comma, which APEL keeps as part of the CE id or type; remove it")
    return ManualSpec(key, ce, Benchmark.of(kind, _number(ini, key, value)))


def _local_spec(ini: Ini) -> ManualSpec:
    server, kind, value = (ini.required(_SPECS, key) for key in ("lrms_server", "spec_type", "spec_value"))
    return ManualSpec("spec_type", server, Benchmark.of(kind, _number(ini, "spec_value", value)))


def _number(ini: Ini, key: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ini.error(_SPECS, key, "has a value that is not a number, which stops APEL too") from None
    if not 0 <= value <= _LARGEST_VALUE:
        raise ini.error(_SPECS, key, f"has a value that is not between 0 and {_LARGEST_VALUE:,}")
    return value


def _vos(ini: Ini, key: str) -> frozenset[str] | None:
    text = ini.get("unloader", key)
    return None if text is None else frozenset(vo.strip().lower() for vo in text.split(","))
