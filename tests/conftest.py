import gc
import os
import sys

from hypothesis import HealthCheck, settings

from tests.support.effort import IS_THOROUGH

# Without cached bytecode, each process that a test starts would compile logpipe again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000)  # as in the command

pytest_plugins = ["tests.support.servers", "tests.support.tailing", "tests.support.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200 if IS_THOROUGH else 50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or the search for cycles goes through every test again and again."""
    gc.freeze()
