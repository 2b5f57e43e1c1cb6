import json
import time
from contextlib import contextmanager

import pytest

from tests.support.command import eventually


@pytest.fixture
def follow(logpipe, tmp_path):
    """`logpipe run` on a host of the pool: it follows the log folder, and runs `condor_q` every five seconds."""

    @contextmanager
    def following(host, *queue_flags):
        config = tmp_path / "logpipe.toml"
        command = json.dumps(host.command("condor_q", "-allusers", "-json", *queue_flags))
        config.write_text(
            f'timezone = "UTC"\n[[input]]\npaths = ["{host.logs}"]\nhost = "{host.name}"\n'
            f'[[input]]\ncommand = {command}\nhost = "{host.name}"\ninterval = "5s"\n'
        )
        with logpipe.running("--config", config) as agent:
            yield agent

    return following


@pytest.fixture
def soon():
    """Wait until `check()` is true, and return that. HTCondor takes its time, so it is asked only every two seconds."""
    return lambda check: eventually(lambda: check() or time.sleep(2), 240)
