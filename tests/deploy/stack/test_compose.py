"""What docker-compose.yml, the Dockerfile and `make stack` promise, as far as reading them shows."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from logpipe.config.loading import load_config
from logpipe.network import Route
from tests.deploy.stack.compose import ROOT, compose_config, resolved, secrets_in

LASTING = {"elasticsearch", "kibana", "agent", "correlate"}
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def mounts(services):
    return [(name, mount) for name, service in services.items() for mount in service["volumes"]]


def test_make_stack_writes_private_random_secrets_once_and_starts_the_stack(tmp_path, env_file):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    make = ["make", "--file", ROOT / "Makefile", "stack", "COMPOSE=echo compose"]
    printed = subprocess.run(make, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    written = tmp_path / ".env"
    secrets = [*secrets_in(written).values(), *secrets_in(env_file).values()]
    assert written.stat().st_mode & 0o777 == 0o600
    assert len(set(secrets)) == 6
    assert all(re.fullmatch("[0-9a-f]{48}", secret) and secret not in printed for secret in secrets)
    assert "\ncompose up --build --detach --wait\n" in printed

    written.write_text("ELASTIC_PASSWORD=mine\n")
    subprocess.run(make, cwd=tmp_path, check=True, capture_output=True)
    assert written.read_text() == "ELASTIC_PASSWORD=mine\n"
    assert "/.env" in (ROOT / ".gitignore").read_text().splitlines()


@pytest.mark.parametrize("name", ["ELASTIC_PASSWORD", "KIBANA_PASSWORD", "KIBANA_ENCRYPTION_KEY", "STACK_HOST"])
def test_there_is_no_default_for_a_secret_or_the_host(env_file, name):
    done = compose_config(env_file, **{name: ""})
    assert done.returncode != 0
    assert re.search(f"{name}.*run make stack", done.stderr)


def test_each_secret_reaches_only_the_services_that_need_it(services, env_file):
    assert {
        variable: {name for name, service in services.items() if secret in str(service)}
        for variable, secret in secrets_in(env_file).items()
    } == {
        "ELASTIC_PASSWORD": {"elasticsearch", "setup", "dashboards"},
        "KIBANA_PASSWORD": {"kibana", "setup"},
        "KIBANA_ENCRYPTION_KEY": {"kibana"},
    }


@pytest.mark.parametrize(
    ("volume", "writer", "reader"),
    [
        ("agent-key", "setup", "agent"),
        ("correlate-key", "setup", "correlate"),
        ("elasticsearch-tls", "certificates", "elasticsearch"),
    ],
)
def test_a_key_is_mounted_by_its_maker_and_read_only_by_its_owner(services, volume, writer, reader):
    users = {name: mount.get("read_only", False) for name, mount in mounts(services) if mount["source"] == volume}
    assert users == {writer: False, reader: True}


def test_the_hosts_files_are_there_and_mounted_read_only(services):
    bound = [mount for _, mount in mounts(services) if mount["type"] == "bind"]
    assert str(ROOT / "examples") in {mount["source"] for mount in bound}
    assert [mount for mount in bound if not (mount.get("read_only") and Path(mount["source"]).exists())] == []


def test_ports_are_on_loopback(services):
    ports = [(port["host_ip"], port["published"]) for each in services.values() for port in each.get("ports", ())]
    assert sorted(ports) == [("127.0.0.1", "5601"), ("127.0.0.1", "9200")]


def test_versions_are_pinned_and_elastics_agree(services):
    (version,) = {service["image"].rpartition(":")[2] for service in services.values() if "image" in service}
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert re.match(r"FROM python:\d+\.\d+\.\d+-", DOCKERFILE)


def test_lasting_services_are_checked_and_restarted_and_the_others_awaited(services):
    assert {name for name, service in services.items() if "healthcheck" in service} == LASTING
    assert {name for name, service in services.items() if service.get("restart") == "unless-stopped"} == LASTING
    needs = [need for service in services.values() for need in service.get("depends_on", {}).items()]
    awaited = {name for name, how in needs if how["condition"] == "service_completed_successfully"}
    assert awaited == set(services) - LASTING


def test_the_agent_has_a_fixed_host_name_and_zone(env_file):
    agent = resolved(env_file, STACK_HOST="submit1.example.org", STACK_TIMEZONE="Europe/Rome")["agent"]
    assert (agent["hostname"], agent["environment"]["TZ"]) == ("submit1.example.org", "Europe/Rome")


def test_the_image_is_not_roots_and_owns_the_volumes_that_it_writes(services):
    built = {name: service for name, service in services.items() if "build" in service}
    assert re.findall("^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001:10001"]
    assert not any("user" in service for service in built.values())
    owned = re.search(r"install -d -o logpipe -g logpipe -m 700 (.*) \\", DOCKERFILE)[1].split()
    assert {mount["target"] for _, mount in mounts(built) if not mount.get("read_only")} == set(owned)


def test_the_build_gets_all_that_the_package_is_made_of_and_nothing_unnamed():
    first, *rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    linked = {path.resolve().relative_to(ROOT).parts[0] for path in (ROOT / "logpipe").rglob("*") if path.is_symlink()}
    readme = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["readme"]
    needed = {"logpipe", *linked, "pyproject.toml", readme, "LICENSE", "constraints.txt", "deploy/stack"}
    assert first == "*"
    assert {rule[1:] for rule in rules if rule[0] == "!"} == needed


def test_kibana_is_given_the_variables_that_its_config_names(services):
    named = re.findall(r"\$\{(\w+)}", (ROOT / "deploy/stack/kibana.yml").read_text())
    assert set(named) == set(services["kibana"]["environment"])


def test_every_variable_is_documented():
    used = set(re.findall(r"\$\{(\w+)", (ROOT / "docker-compose.yml").read_text()))
    assert {name for name in used if f"`{name}`" not in (ROOT / "docs/stack.md").read_text()} == set()


def test_kibana_may_get_the_credentials_and_a_proxy_of_the_host_is_not_in_the_way(services, monkeypatch):
    from_docker = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:3128")
    for name, value in (from_docker | services["dashboards"]["environment"]).items():
        monkeypatch.setenv(name, value)
    server = load_config().elasticsearch
    for url in (*(each.get_secret_value() for each in server.url), services["dashboards"]["command"][-1]):
        unused = Route(urlsplit(url), None)
        unused.check_credentials(True, server.allow_credentials_over_http, "the key")
        assert not unused.through
