import subprocess

import pytest

from tests.deploy.stack.compose import WRITE_ENV, resolved


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("env")
    subprocess.run(["sh", WRITE_ENV], cwd=folder, check=True)
    return folder / ".env"


@pytest.fixture(scope="module")
def services(env_file):
    return resolved(env_file)
