import pytest

from logpipe.enrich.clustering.rules import load_rules


@pytest.fixture(scope="session")
def rules():
    return load_rules()
