import os
from pathlib import Path

import pytest

from logpipe.config.loading import load_config
from logpipe.errors import UsageError
from logpipe.tail.inputs import choose_inputs


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LOGPIPE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        path = tmp_path / "logpipe.toml"
        path.write_bytes(text.encode())
        return load_config(path)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data_dri = 'x'", "unknown key data_dri; did you mean data_dir?"),
        ("_env_file = 'x'", "unknown key _env_file"),
        ("[[input]]\npaths = 'a'\n[[input]]\npath = 'b'", "unknown key input.2.path; did you mean paths?"),
        ("[elasticsearch]\napikey = 's3cret'", "unknown key elasticsearch.apikey; did you mean api_key?"),
        ("[elasticsearch]\npassword = ['s3cret']", "elasticsearch.password: input should be a valid string"),
        ("[input]\npaths = 'a'", "write each input as [[input]]"),
        ("[[input]]\nsite = 'a'", "input.1"),
        ("[[input]]\npaths = 'a'\ntimezone = 'europe/zurich'", "did you mean Europe/Zurich?"),
        ("[[input]]\npaths = 'a'\ntimezone = '../../etc/passwd'", "input.1.timezone: unknown time zone"),
        ("[[input]]\npaths = 'a'\nignore_older = 'a week'", "input.1.ignore_older: 'a week' is not a duration"),
        ("[[input]]\npaths = 'a'\nformat = 'lsf.acc'", "did you mean lsf.acct?"),
        ("[spool]\nmax_size = 'big'", "spool.max_size"),
        ("[retention]\nyarn.queues = '1d'", "did you mean yarn.queue?"),
        ("index_prefix = 'Logs*'", "index_prefix: 'Logs*' must be"),
        ("[privacy]\nhash_users_key = 's3cret'", "privacy.hash_users_key"),
        ("site = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_file_and_key_and_no_secret(loaded, text, message):
    with pytest.raises(UsageError) as raised:
        loaded(text)
    assert message in str(raised.value)
    assert "logpipe.toml" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_file_saved_on_windows_with_units_and_unquoted_hosts_is_read(loaded):
    config = loaded(
        "\ufeff[spool]\r\nmax_size = '2MiB'\r\ngive_up_after = '2m'\r\n[sites]\r\nce1.example.org = 'A'\r\n"
    )
    assert (config.spool.max_size, config.spool.give_up_after) == (2 * 2**20, 120)
    assert config.sites == {"ce1.example.org": "A"}


def test_relative_paths_start_at_the_files_folder(loaded, tmp_path):
    config = loaded("data_dir = 'data'\n[[input]]\npaths = ['logs/*.log', '/var/log/condor']")
    assert config.data_dir == tmp_path / "data"
    assert config.input[0].paths == (tmp_path / "logs/*.log", Path("/var/log/condor"))


def test_a_variable_wins_over_the_file_and_leaves_the_rest_of_its_table(loaded, monkeypatch):
    monkeypatch.setenv("LOGPIPE_ELASTICSEARCH__API_KEY", "12345")
    monkeypatch.setenv("LOGPIPE_ELASTICSEARCH__URL", "http://127.0.0.1:1,http://127.0.0.1:2")
    server = loaded("[elasticsearch]\napi_key = 'old'\ntimeout_seconds = 5").elasticsearch
    assert (server.api_key.get_secret_value(), server.timeout_seconds, len(server.url)) == ("12345", 5, 2)
    assert "12345" not in repr(server)


def test_a_flag_wins_over_an_input_which_wins_over_the_top_of_the_file(loaded):
    config = loaded("site = 'TOP'\nhost = 'top'\n[[input]]\npaths = '/a'\nsite = 'OWN'\n[[input]]\npaths = '/b'")
    assert [(each.site, each.host) for each in choose_inputs(config, [], {})] == [("OWN", "top"), ("TOP", "top")]
    assert [each.site for each in choose_inputs(config, [], {"site": "FLAG"})] == ["FLAG", "FLAG"]


def test_a_path_within_a_configured_input_takes_its_settings(loaded):
    config = loaded("[[input]]\npaths = '/a'\ntimezone = 'Asia/Tokyo'")
    chosen = choose_inputs(config, [Path("/a/x.log"), Path("/b")], {})
    assert [(each.paths, each.timezone) for each in chosen] == [
        ((Path("/a/x.log"),), "Asia/Tokyo"),
        ((Path("/b"),), None),
    ]


def test_a_folder_above_a_configured_input_leaves_that_input_its_settings(loaded):
    config = loaded("[[input]]\npaths = ['/a/condor', '/c']\nhost = 'submit'")
    chosen = choose_inputs(config, [Path("/a")], {})
    assert [(each.paths, each.host) for each in chosen] == [((Path("/a/condor"),), "submit"), ((Path("/a"),), None)]
