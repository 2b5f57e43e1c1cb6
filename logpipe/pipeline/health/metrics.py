"""Prometheus metrics and a health check over HTTP."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.spool import Backlog
from logpipe.errors import LogpipeError
from logpipe.pipeline.agent import Agent
from logpipe.pipeline.health.status import COUNTERS
from logpipe.pipeline.poller import lasting_problem, note_name
from logpipe.pipeline.session import Session
from logpipe.sources.discovery import describe
from logpipe.tail.inputs import Input

_STALLED_SECONDS = 300
_OF_INPUT = ("input", "host")


class AgentMetrics(Collector):
    """Collects a running agent's counters and gauges for Prometheus, and says whether the agent is healthy."""

    def __init__(self, agent: Agent, session: Session) -> None:
        self._agent = agent
        self._session = session

    def problem(self) -> str | None:
        stalled = time.monotonic() - self._agent.last_round > _STALLED_SECONDS
        stuck = self._agent.paused or self._session.sender.problem or ("reading has stalled" if stalled else None)
        try:
            return stuck or "\n".join(self._failing_inputs()) or None
        except LogpipeError as error:
            return str(error)

    def _failing_inputs(self) -> Iterator[str]:
        for source, last in self._last_runs():
            if problem := lasting_problem(last):
                yield f"{source.name}: {problem}"

    def _last_runs(self) -> Iterator[tuple[Input, dict[str, Any]]]:
        for source in self._agent.health:
            if source.is_polled:
                yield source, self._session.state.note(note_name(source)) or {}

    def collect(self) -> Iterator[Metric]:
        state = self._session.state
        counters = state.counters()
        backlog = Backlog.of(counters)
        for name, text in COUNTERS.items():
            family = f"logpipe_{name}" if name.endswith("bytes") else f"logpipe_events_{name}"
            yield CounterMetricFamily(family, text, value=counters[name])
        yield GaugeMetricFamily("logpipe_spool_bytes", "The size of the spool.", value=backlog.bytes)
        yield GaugeMetricFamily("logpipe_spool_documents", "Documents that wait for the store.", value=backlog.writes)
        yield GaugeMetricFamily("logpipe_dead_letters", "Rejected documents that are kept.", len(DeadLetters(state)))
        yield GaugeMetricFamily("logpipe_healthy", "1 while reading and delivery work.", int(not self.problem()))
        for name, text in (("lag_bytes", "Bytes yet to be read."), ("failing_files", "Paths that cannot be read.")):
            gauge = GaugeMetricFamily(f"logpipe_{name}", text, labels=_OF_INPUT)
            for source, health in self._agent.health.items():
                gauge.add_metric([source.name, source.host], getattr(health, name))
            yield gauge
        gauge = GaugeMetricFamily("logpipe_failed_runs", "Failures of a command or URL in a row.", labels=_OF_INPUT)
        for source, last in self._last_runs():
            gauge.add_metric([source.name, source.host], last.get("failures", 0))
        yield gauge


@contextmanager
def serve(metrics: AgentMetrics, address: str, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        """Answers `/metrics` and `/health`."""

        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # a scraper that gave up is no fault of the agent's
                super().handle()

        def do_GET(self) -> None:
            path, problem = self.path.partition("?")[0], metrics.problem()
            if path == "/metrics":
                self._reply(HTTPStatus.OK, generate_latest(metrics), CONTENT_TYPE_LATEST)
            elif path == "/health":
                status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
                self._reply(status, f"{problem or 'ok'}\n".encode())
            else:
                self._reply(HTTPStatus.NOT_FOUND, b"try /metrics or /health\n")

        def log_message(self, format: str, *args: object) -> None:
            """A line for each scrape would bury the agent's own."""

        def _reply(self, status: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        """Listens on IPv4 or IPv6, as the address requires."""

        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        server = Server((address, port), Handler)
    except OSError as error:
        raise LogpipeError(f"cannot serve metrics on {address} port {port}: {describe(error)}") from error
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
