import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from logpipe.analysis.accounting import report
from logpipe.analysis.accounting.checking import AuditScope, audit
from logpipe.analysis.accounting.sites import configured_sites
from logpipe.config.tables import AccountingConfig, Config
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.ingestion import ingest
from logpipe.tail.inputs import choose_inputs, resolve
from tests.analysis.accounting.apel import CE_HOST, END, NOW, client_cfg
from tests.support.servers import SERVER_URLS, unique_prefix


class Grid:
    """Real files, read by the real pipeline into one store, all in this process."""

    def __init__(self, folder, config, store):
        self.folder, self.config, self.store = folder, config, store

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
        return path

    def read(self, files, unparsed=0, **flags):
        paths = [self.write(name, text) for name, text in files.items() if text]
        summary = ingest(self.config, [resolve(each, CE_HOST) for each in choose_inputs(self.config, paths, flags)])
        assert summary.is_complete and summary.counts["unparsed"] == unparsed, summary

    def table(self, client=None, parser=None, messages=(), **settings):
        """`client` is the text of client.cfg, or False for none."""
        if client is not False:
            settings["client_cfg"] = self.write("client.cfg", client or client_cfg())
        if parser:
            settings["parser_cfg"] = self.write("parser.cfg", parser)
        for number, text in enumerate(messages):
            settings["published"] = self.write(f"outgoing/69af0000/{number:014x}", text).parents[1]
        return [AccountingConfig(**settings)] if settings else []

    def check(self, tables=None, now=NOW, **question):
        sites = configured_sites(self.table() if tables is None else tables)
        with audit(self.store, sites, AuditScope(now, **question)) as result:

            def jobs(status):
                return {name: list(result.findings.jobs(status, name)) for name in report.raised(result, status)}

            names, changes = report.raised(result, "confirmed"), report.config_changes(result)
            return SimpleNamespace(
                findings=jobs("confirmed"),
                pending=jobs("pending"),
                unverified=jobs("unverified"),
                cases={name: list(report.cases(result, "confirmed", name)) for name in names},
                faults={name: found for name in names if (found := list(report.faults(result, name)))},
                changes={name: [text for _, text in found] for name, found in changes.items() if found},
                published=sum(total.jobs for total in result.totals),
                lost=sum(total.lost_jobs for total in result.totals),
                gaps="\n".join(result.gaps),
                totals=[report.balance(total) for total in result.totals],
                left_out="\n".join(result.left_out),
                warnings="\n".join(result.warnings),
            )

    def __call__(self, blahs="", batches="", files=None, now=NOW, on_disk=None, **table):
        """Read one blah file, one batch file and any others, and check them. Those `on_disk` are not read."""
        for name, text in (on_disk or {}).items():
            os.utime(self.write(name, text), (END, END))
        self.read({"blah-20260311-ce1": blahs, "batch-20260311-ce1": batches, **(files or {})})
        return self.check(self.table(**table), now)


def _grid(tmp_path, logs, url):
    with ExitStack() as stack:
        server = {"elasticsearch": {"url": url}, "index_prefix": stack.enter_context(unique_prefix(url))} if url else {}
        config = Config(data_dir=tmp_path / "data", timezone="UTC", **server)
        yield Grid(logs, config, stack.enter_context(closing(open_store(config))))


@pytest.fixture
def grid(tmp_path, logs):
    """With the embedded store."""
    yield from _grid(tmp_path, logs, None)


@pytest.fixture(params=[None, *SERVER_URLS], ids=lambda url: url.rpartition("/")[2] if url else "embedded")
def each_grid(request, tmp_path, logs):
    yield from _grid(tmp_path, logs, request.param)
