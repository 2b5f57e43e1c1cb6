"""What is known of each site's APEL: its configurations, and the benchmark values in force."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import count
from math import inf
from pathlib import Path

from logpipe.analysis.accounting.periods import DAY
from logpipe.apel_config.client import Benchmark, ClientCfg, ManualSpec, read_client_cfg
from logpipe.apel_config.parser import ParserCfg, read_parser_cfg
from logpipe.config.loading import with_flags
from logpipe.config.tables import AccountingConfig, Config
from logpipe.errors import UsageError
from logpipe.parsers.apel.blah import ce_fields


@dataclass(frozen=True, eq=False)
class Spec:
    """The benchmark value of one CE during one period."""

    ce: str
    benchmark: Benchmark | None
    client: ClientCfg | None = None
    """Decides which VOs are published."""
    start: float = -inf
    stop: float = inf

    @cached_property
    def host(self) -> str:
        return str(ce_fields(self.ce.strip()).get("ce.host", ""))

    @cached_property
    def level(self) -> Benchmark | None:
        """The same for all specs whose jobs APEL sums together."""
        return self.benchmark and self.benchmark._replace(type=self.benchmark.type.lower())

    @cached_property
    def is_invalid(self) -> bool:
        return self.benchmark is not None and not self.benchmark.is_valid

    def publishes(self, vo: str) -> bool:
        return self.client is None or self.client.publishes(vo)


UNKNOWN_SPEC = Spec("", None)
"""Stands in for every CE of a site whose specs were not given."""


@dataclass(eq=False)
class Site:
    """One site's APEL configurations, specs and folders of outgoing messages."""

    name: str
    """As in the store, or empty if neither the records nor a configuration name one."""
    clients: list[ClientCfg] = field(default_factory=list)
    parsers: list[ParserCfg] = field(default_factory=list)
    specs: list[Spec] = field(default_factory=list)
    stranded: list[Spec] = field(default_factory=list)
    local_specs: list[Spec] = field(default_factory=list)
    published: list[Path] = field(default_factory=list)

    @cached_property
    def has_specs(self) -> bool:
        return bool(self.clients or self.specs)

    @cached_property
    def batch_parser(self) -> ParserCfg | None:
        return next((parser for parser in self.parsers if parser.batch), None)

    @cached_property
    def names(self) -> set[str]:
        """All that records and messages may call it, in lower case."""
        configs: list[ClientCfg | ParserCfg] = [*self.clients, *self.parsers]
        return {self.name.lower(), *(config.site.lower() for config in configs)}

    @cached_property
    def _specs_by_ce(self) -> dict[str, list[Spec]]:
        found: dict[str, list[Spec]] = {}
        for spec in sorted(self.specs, key=_type_name, reverse=True):
            found.setdefault(spec.ce.lower(), []).append(spec)
        return found

    @cached_property
    def has_rival_specs(self) -> bool:
        return len(self._specs_by_ce) < len(self.specs)

    def specs_for(self, ce: str, end: int) -> list[Spec]:
        """Those in force, with APEL's choice first: the first of the type that sorts last. `ce` is in lower case."""
        if not self.has_specs:
            return [UNKNOWN_SPEC]
        specs = self._specs_by_ce.get(ce, [])
        if len(specs) == 1 and specs[0].start <= end < specs[0].stop:
            return specs
        return [spec for spec in specs if spec.start <= end < spec.stop]

    def local_spec(self, parser: ParserCfg | None) -> Spec | None:
        """With `local_jobs`, the spec of the batch server whose lines this parser loads."""
        server = parser and parser.lrms_server.lower()
        return next((spec for spec in self.local_specs if server in (None, spec.ce.lower())), None)

    def publishes(self, vo: str) -> bool:
        return not self.clients or any(client.publishes(vo) for client in self.clients)

    def is_joined_as(self, name: str) -> bool:
        """Whether lines that are loaded under this `site_name` meet any spec."""
        return not self.clients or any(client.site.lower() == name.lower() for client in self.clients)

    def stranded_spec(self, ce: str) -> Spec | None:
        return next((spec for spec in self.stranded if spec.ce.lower() == ce), None)

    def spec_of_host(self, host: str, end: int) -> Spec | None:
        return next((spec for spec in self.specs if spec.host == host and spec.start <= end < spec.stop), None)

    def likely_spec(self, ce: str, host: str, end: int) -> Spec:
        """For an estimate of what a lost job is worth."""
        in_force = (spec for spec in self.specs if spec.start <= end < spec.stop)
        exact = next(iter(self.specs_for(ce, end)), None)
        return exact or self.stranded_spec(ce) or self.spec_of_host(host, end) or next(in_force, UNKNOWN_SPEC)

    def spec_changes(self, ces: Iterable[str]) -> dict[str, str]:
        """What gives each of these CEs a spec, by its id in lower case. The changes can all be made together."""
        client = self.clients[0] if self.clients else None
        keys = (f"manual_spec{number}" for number in count(len(client.specs) + 1 if client else 1))
        changes = {}
        for spec in client.stranded if client else ():
            changes[spec.ce.lower()] = f"rename {spec.key} to {next(keys)}"
        for ce in sorted(ces):
            if ce.lower() in self._specs_by_ce:
                changes[ce.lower()] = f"add an [[accounting.spec]] for {ce} that covers these jobs' dates"
            elif ce.lower() not in changes and not self.stranded_spec(ce.lower()):
                host = Spec(ce, None).host
                sibling = next((spec.benchmark for spec in self.specs if spec.host == host), None)
                changes[ce.lower()] = f"{next(keys)} = {ce},{sibling or 'HEPscore23,<score per core>'}"
        return changes


def _type_name(spec: Spec) -> str:
    return spec.benchmark.type.lower() if spec.benchmark else ""


def configured_sites(tables: Sequence[AccountingConfig]) -> list[Site]:
    """Tables that name one site add up, as for CEs that each run their own client."""
    sites: dict[str, Site] = {}
    for table in tables:
        client = read_client_cfg(table.client_cfg) if table.client_cfg else None
        parser = read_parser_cfg(table.parser_cfg) if table.parser_cfg else None
        name = table.site or (client.site if client else parser.site if parser else "")
        if not name:
            raise UsageError("each [[accounting]] table needs a site, a client_cfg or a parser_cfg")
        _add(sites.setdefault(name.lower(), Site(name)), table, client, parser)
    return list(sites.values())


def _add(site: Site, table: AccountingConfig, client: ClientCfg | None, parser: ParserCfg | None) -> None:
    def undated(spec: ManualSpec, start: float = -inf) -> Spec:
        return Spec(spec.ce, spec.benchmark, client, start)

    for spec in table.spec:
        period = _midnight(spec.since, -inf), _midnight(spec.until, inf)
        site.specs.append(Spec(spec.ce, Benchmark.of(spec.type, spec.value), client, *period))
    if client:
        site.clients.append(client)
        site.specs += [undated(spec, _end_of_dated_specs(table, spec.ce)) for spec in client.specs]
        site.stranded += map(undated, client.stranded)
        site.local_specs += [undated(client.local_spec)] if client.local_spec else []
    if parser:
        site.parsers.append(parser)
    if table.published:
        site.published.append(table.published)


def _end_of_dated_specs(table: AccountingConfig, ce: str) -> float:
    """client.cfg has today's value, which holds only from then."""
    return max((_midnight(spec.until, inf) for spec in table.spec if spec.ce.lower() == ce.lower()), default=-inf)


def _midnight(day: date | None, default: float) -> float:
    return default if day is None else (day - date(1970, 1, 1)).days * DAY


def with_apel_flags(
    config: Config, client_cfg: Path | None, parser_cfg: Path | None, site: str | None = None
) -> Config:
    """The flags make the first `[[accounting]]` table. What else their site's own table sets still holds."""
    if not (client_cfg or parser_cfg):
        return config

    flags = {"site": site, "client_cfg": client_cfg, "parser_cfg": parser_cfg}
    blank = AccountingConfig()
    names = configured_sites([with_flags(blank, flags)])[0].names
    own = next((table for table in config.accounting if names & configured_sites([table])[0].names), blank)
    others = (table for table in config.accounting if table is not own)
    return config.model_copy(update={"accounting": (with_flags(own, flags), *others)})
