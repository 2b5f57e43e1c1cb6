import os
import sys

from hypothesis import HealthCheck, settings

# Without cached bytecode, each process that a test starts would compile logpipe again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest_plugins = ["tests.support.servers", "tests.support.tailing", "tests.support.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
