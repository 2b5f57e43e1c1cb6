"""`client.cfg`: the site's benchmark values, and what it publishes."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from itertools import count
from math import inf
from pathlib import Path
from typing import NamedTuple

from logpipe.apel_config.ini import Ini, Stop
from logpipe.parsers.apel.rules import CLIENT_KEYS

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
        """APEL's server takes any other type for HEPSPEC."""
        return self.value / _UNITS_PER_HS06.get(self.type.strip().lower(), 1)

    def __str__(self) -> str:
        return f"{self.type},{self.value.normalize():f}"


class ManualSpec(NamedTuple):
    """A line of `client.cfg` that gives a CE its benchmark value."""

    key: str
    ce: str
    benchmark: Benchmark | None
    """None if APEL cannot read it."""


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
    sends_summaries: bool
    sends_xml: bool
    """Then it does not check the job records that it writes, and the server rejects their message instead."""
    names_benchmarks: bool
    """It writes messages of version 0.4, in which the server accepts only the known benchmarks."""
    gap: tuple[float, float]
    """It sends only the jobs that end after the first of these times, and not after the second."""
    stops: tuple[Stop, ...]
    lacks: tuple[str, ...]
    """The required keys that are missing, if the file is only an excerpt."""
    warnings: tuple[str, ...]

    def publishes(self, vo: str) -> bool:
        if self.include_vos is not None:
            return vo.lower() in self.include_vos
        return vo.lower() not in self.exclude_vos


def read_client_cfg(path: Path) -> ClientCfg:
    ini = Ini(path, _SPECS, "APEL's client.cfg")
    ini.require(CLIENT_KEYS)
    specs, stranded = _manual_specs(ini)
    include, exclude = _vos(ini, "include_vos"), _vos(ini, "exclude_vos")
    if include is not None and not any(include):
        advice = "comment it out, and send the past days once with interval = gap"
        ini.stop("unloader", f"include_vos is empty, so no VO is published; {advice}")
        include = exclude = None
    if ini.flag(_SPECS, "enabled"):
        ini.warn("APEL also takes specs from the BDII, which logpipe cannot see; give them as [[accounting.spec]]")
    if ini.get("ssm", "enabled") is None and not ini.lacks:
        ini.warn("[ssm] enabled is missing, so apelclient crashes before it sends the messages that it has written")
    _check_pairs(ini)
    return ClientCfg(
        path=path,
        site=ini.site,
        specs=specs,
        stranded=stranded,
        local_spec=_local_spec(ini, specs) if ini.flag("joiner", "local_jobs") else None,
        include_vos=include,
        exclude_vos=exclude or frozenset(),
        sends_summaries=ini.flag("unloader", "send_summaries"),
        sends_xml=ini.flag("unloader", "send_ur"),
        names_benchmarks=ini.flag("unloader", "dict_benchmark_type"),
        gap=_gap(ini),
        stops=tuple(ini.stops),
        lacks=tuple(ini.lacks),
        warnings=tuple(ini.warnings),
    )


def _check_pairs(ini: Ini) -> None:
    """With two settings that do not go together, `apelclient` writes only a sync message, and exits 0."""
    interval = ini.get("unloader", "interval")
    flags = ("send_summaries", "dict_benchmark_type", "withhold_dns", "send_ur")
    summaries, dictionary, withhold, usage_records = (ini.flag("unloader", key) and f"{key} = true" for key in flags)
    form = summaries or dictionary
    is_ignored = summaries and interval == "latest"
    for setting in (interval == "gap" and "interval = gap", withhold, not is_ignored and usage_records):
        if form and setting:
            ini.stop("unloader", f"{setting} does not go with {form}, so only a sync message is sent; change one")


def _gap(ini: Ini) -> tuple[float, float]:
    if ini.get("unloader", "interval") != "gap":
        return -inf, inf
    try:
        days = (ini.get("unloader", key) or "" for key in ("gap_start", "gap_end"))
        first, last = (datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp() for day in days)
    except ValueError:
        ini.stop("unloader", "interval = gap needs gap_start and gap_end, each a date as YYYY-MM-DD")
        return -inf, inf
    return first, last + 86_400


def _manual_specs(ini: Ini) -> tuple[tuple[ManualSpec, ...], tuple[ManualSpec, ...]]:
    numbers = {key: int(match[1]) for key in ini.keys(_SPECS) if (match := _SPEC_KEY.fullmatch(key))}
    missing = next(number for number in count(1) if f"manual_spec{number}" not in numbers)
    read = dict.fromkeys(f"manual_spec{number}" for number in range(1, missing))
    unread = sorted((key for key in numbers if key not in read and ini.get(_SPECS, key)), key=numbers.__getitem__)
    if unread:
        ini.warn(f"there is no manual_spec{missing}, so APEL never reads {', '.join(unread)}")
    specs = tuple(_manual_spec(ini, key, is_read=True) for key in read)
    return specs, tuple(_manual_spec(ini, key, is_read=False) for key in unread)


def _manual_spec(ini: Ini, key: str, *, is_read: bool) -> ManualSpec:
    parts = (ini.get(_SPECS, key) or "").split(",")
    if len(parts) < 3:
        if is_read:
            ini.stop(_SPECS, f"{key} is not <CE id>,<type>,<value per core>")
        return ManualSpec(key, parts[0], None)
    ce, kind, value, *surplus = parts
    if surplus:
        ini.warn(f"{key} has more than two commas, and APEL ignores what follows the third; a decimal mark is a dot")
    if kind != kind.strip():
        ini.warn(f"{key} has a space beside a comma, which APEL keeps as part of the type; remove it")
    benchmark = _benchmark(kind, value)
    if benchmark is None and is_read:
        ini.stop(_SPECS, f"{key} has a value that is not a number between 0 and {_LARGEST_VALUE:,}")
    return ManualSpec(key, ce.rstrip(" "), benchmark)  # the database ignores spaces at the end of a name


def _local_spec(ini: Ini, specs: tuple[ManualSpec, ...]) -> ManualSpec:
    """`apelclient` overwrites `spec_type` and `spec_value` with those of each `manual_spec` that it reads."""
    server, kind, value = (ini.get(_SPECS, key) or "" for key in ("lrms_server", "spec_type", "spec_value"))
    own = ManualSpec("spec_type", server, _benchmark(kind, value))
    if specs and specs[-1].benchmark != own.benchmark:
        ini.warn(f"APEL gives local jobs the type and value of {specs[-1].key}, and not spec_type and spec_value")
    return specs[-1]._replace(ce=server) if specs else own


def _benchmark(kind: str, text: str) -> Benchmark | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return Benchmark.of(kind, value) if 0 <= value <= _LARGEST_VALUE else None


def _vos(ini: Ini, key: str) -> frozenset[str] | None:
    text = ini.get("unloader", key, is_list=True)
    return None if text is None else frozenset(vo.strip().lower() for vo in text.split(","))
