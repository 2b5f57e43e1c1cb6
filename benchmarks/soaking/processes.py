"""The agents and the search nodes of a soak. Each is ended by its own process id."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SEARCH_SERVER = Path(__file__).parents[2] / "scripts" / "search-server"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class SoakError(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def ask(url: str, method: str = "GET", body: bytes | None = None) -> Any:
    with DIRECT.open(urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)) as reply:
        return json.load(reply)


class Node:
    def __init__(self, kind: str, folder: Path, settings: dict[str, object] | None = None) -> None:
        port = free_port()
        self.name = folder.name
        self.url = f"http://127.0.0.1:{port}"
        self._arguments = [kind, "--port", str(port), "--dir", str(folder)]
        self._arguments += [f"--set={key}={value}" for key, value in (settings or {}).items()]
        self._script: subprocess.Popen[bytes] | None = None

    def begin(self, command: str) -> None:
        """Begin to `start`, `stop` or `kill`, so that the writers can go on meanwhile."""
        self.finish()
        self._script = subprocess.Popen([_SEARCH_SERVER, command, *self._arguments], stdout=subprocess.DEVNULL)

    def finish(self) -> None:
        if self._script and self._script.wait():
            raise SoakError(f"{self._script.args} failed")

    def refresh(self) -> None:
        ask(f"{self.url}/_refresh", "POST")

    def close(self) -> None:
        if self._script:
            self._script.terminate()
            self._script.wait()
        subprocess.run([_SEARCH_SERVER, "stop", *self._arguments], check=True)


class Agent:
    def __init__(self, folder: Path, logs: Path, url: str | None, host: str | None = None) -> None:
        self._log = folder / "agent.log"
        self._input = [*(["--host", host] if host else []), str(logs)]
        self._flags = ["--data-dir", str(folder / "data"), *(["--es", url] if url else [])]
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("LOGPIPE_")}
        self._process: subprocess.Popen[bytes]
        self._log_start = 0
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self._process = self._spawn("run", "--timezone", "UTC", *self._input, stderr=log)

    def wait_until_following(self) -> None:
        while b"following" not in self._log.read_bytes()[self._log_start :]:
            self._require_alive()
            time.sleep(0.05)

    def wait_until_caught_up(self, stored_too: bool) -> dict[str, Any]:
        """Return the status that shows that all is read."""
        self.wait_until_following()
        while True:
            self._require_alive()
            status = json.loads(b"".join(self._output("status", "--json")))
            waiting = stored_too and status["spool"]["documents"]
            if not (waiting or any(file["lag_bytes"] for file in status["files"])):
                return dict(status)
            time.sleep(2)

    def kill(self) -> None:
        self._require_alive()
        self.close()

    def stop(self) -> None:
        self._process.terminate()
        if self._process.wait():
            raise SoakError(f"the agent exited with {self._process.returncode} on SIGTERM; see {self._log}")

    def events(self, fields: str) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._output("search", "--json", "--limit", "0", "--fields", fields))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _require_alive(self) -> None:
        if self._process.poll() is not None:
            raise SoakError(f"the agent exited by itself with {self._process.returncode}; see {self._log}")

    def _spawn(self, command: str, *arguments: str, **streams: Any) -> subprocess.Popen[bytes]:
        line = [sys.executable, "-m", "logpipe", command, *self._flags, *arguments]
        return subprocess.Popen(line, env=self._environment, **streams)

    def _output(self, command: str, *arguments: str) -> Iterator[bytes]:
        with self._spawn(command, *arguments, stdout=subprocess.PIPE) as process:
            try:
                yield from process.stdout or ()
                if process.wait():
                    raise SoakError(f"logpipe {command} exited with {process.returncode}")
            finally:
                process.kill()
