"""The stack as Compose resolves it, and its services' commands run on this host, with paths and addresses mapped."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
WRITE_ENV = ROOT / "deploy/stack/write-env.sh"


def compose_config(env_file, **variables):
    """The finished process of `docker-compose config`, which needs no Docker engine."""
    if not (program := shutil.which("docker-compose")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("docker-compose is not on PATH; conda-forge has it")
    line = [program, "--env-file", env_file, "config", "--format", "json"]
    return subprocess.run(line, cwd=ROOT, env={"PATH": os.defpath, **variables}, capture_output=True, text=True)


def resolved(env_file, **variables):
    done = compose_config(env_file, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def secrets_in(env_file):
    return dict(re.findall(r"^(\w+_(?:PASSWORD|KEY))=(.*)$", env_file.read_text(), re.MULTILINE))


class Host:
    """Stands in for the engine. A volume is a folder, and a service finds only those that it mounts."""

    def __init__(self, services, folder, addresses, environment):
        self.services = services
        self.addresses = addresses
        self.folder = folder
        self.environment = environment

    def volume(self, name):
        path = self.folder / "volumes" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def start(self, name, command=None, **options):
        """The service's own command, or another in its place, as with `docker compose exec`."""
        service = self.services[name]
        command = command or [*(service["entrypoint"] or ()), *service["command"]]
        variables = {key: self.mapped(name, value) for key, value in service.get("environment", {}).items()}
        line = [self.mapped(name, word) for word in command]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        return subprocess.Popen(line, cwd=self.folder, env=self.environment | variables, text=True, **streams)

    def run(self, name, command=None, status=0):
        with self.start(name, command) as process:
            output = process.communicate(timeout=300)[0]
        assert status is None or process.returncode == status, output
        return output

    def is_healthy(self, name):
        kind, *words = self.services[name]["healthcheck"]["test"]
        with self.start(name, ["sh", "-c", *words] if kind == "CMD-SHELL" else words) as probe:
            probe.communicate(timeout=300)
        return probe.returncode == 0

    def mapped(self, name, text):
        places = {"/opt/stack": str(ROOT / "deploy/stack"), "/var/lib/logpipe": str(self.folder / name)}
        for mount in self.services[name]["volumes"]:
            source = mount["source"]
            places[mount["target"]] = source if mount["type"] == "bind" else str(self.volume(source))
        places |= self.addresses
        known = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        text = os.path.normpath(text) if text.startswith("/") else text
        return re.sub(rf"(?<![\w.])(?:{known})(?!\w)", lambda found: places[found[0]], text)


def image_path(*more):
    """PATH as in the Dockerfile."""
    return os.pathsep.join(map(str, (ROOT / "deploy/stack", Path(sys.executable).parent, *more, os.defpath)))
