import json
from contextlib import contextmanager

import pytest


@pytest.fixture
def follow(logpipe, tmp_path):
    """`logpipe run` on a host of the pool: it follows the log folder, and runs `condor_q` every five seconds."""

    @contextmanager
    def following(host, *queue_flags, **options):
        config = tmp_path / "logpipe.toml"
        command = json.dumps(host.command("condor_q", "-allusers", "-json", *queue_flags))
        config.write_text(
            f'timezone = "UTC"\n[[input]]\npaths = ["{host.logs}"]\nhost = "{host.name}"\n'
            f'[[input]]\ncommand = {command}\nhost = "{host.name}"\ninterval = "5s"\n'
        )
        with logpipe.running("--config", config, **options) as agent:
            yield agent

    return following
