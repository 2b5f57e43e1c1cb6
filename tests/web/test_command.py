"""What `logpipe report` writes, prints and refuses."""

import os
import resource

import pytest

from tests.support.command import Logpipe
from tests.web.pages import EXAMPLES, words


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_it_replaces_the_file_behind_a_link_and_prints_its_plain_path(demo, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("old")
    page.chmod(0o640)
    (tmp_path / "latest.html").symlink_to(page)
    result = demo(
        "report",
        "-o",
        f"../{tmp_path.name}/latest.html",
        "--site",
        "SOUTH",
        "--until",
        "2026-03-10T12:00",
        cwd=tmp_path,
    )
    assert (result.stdout, result.stderr) == (f"{page}\n", "")
    assert "1 CE failed and 58 jobs were held Site SOUTH Until 2026-03-10 12:00" in words(page.read_text("utf-8"))
    assert page.stat().st_mode & 0o777 == 0o640
    assert names(tmp_path) == ["latest.html", "page.html"]


def test_the_summary_is_short_and_ends_with_the_path(demo, tmp_path):
    lines = demo("report", "--summary", "-o", tmp_path / "page.html").stdout.splitlines()
    text = " ".join(" ".join(lines).split())
    assert "CE ce02.south.example.org was failing jobs" in text
    assert "It caused 57 holds, all for authentication." in text
    assert sum("ce01.north.example.org#" in line for line in lines) == 7
    assert len(lines) < 40 and lines[-1] == str(tmp_path / "page.html")


def test_a_write_that_fails_leaves_the_old_page_whole(demo, tmp_path):
    page = tmp_path / "page.html"
    demo("report", "-o", page)
    old, room = page.read_bytes(), page.stat().st_size - 100
    result = demo("report", "-o", page, status=1, limits={resource.RLIMIT_FSIZE: room})
    assert f"cannot write {page}: File too large" in result.stderr
    assert (page.read_bytes(), names(tmp_path)) == (old, ["page.html"])


@pytest.mark.parametrize(
    ("output", "status", "message"),
    [
        ("absent/page.html", 1, "there is no folder"),
        ("pipe", 1, "it is not a regular file"),
        ("-", 2, "--output takes a file"),
        ("page.html", 1, "there is no store at"),
    ],
)
def test_a_wrong_path_or_store_is_named_and_nothing_is_left(logpipe, tmp_path, output, status, message):
    os.mkfifo(tmp_path / "pipe")
    result = logpipe("report", "-o", output, status=status, cwd=tmp_path)
    assert message in result.stderr
    assert (result.stdout, names(tmp_path)) == ("", ["pipe"])


def test_apels_configuration_can_come_from_flags_and_the_page_says_when_it_is_missing(demo, tmp_path):
    unconfigured, page = Logpipe(demo.data_dir), tmp_path / "page.html"
    unconfigured("report", "-o", page)
    text = words(page.read_text("utf-8"), "accounting")
    assert "APEL's configuration is missing" in text and "HS23-h" not in text
    folder = EXAMPLES.parent / "apel-config"
    unconfigured("report", "-o", page, "--client-cfg", folder / "client.cfg", "--parser-cfg", folder / "parser.cfg")
    text = words(page.read_text("utf-8"), "accounting")
    assert "APEL's configuration is missing" not in text and "74 jobs 33,941 HS23-hours predicted" in text


def test_a_report_of_nothing_comes_with_a_warning(demo, tmp_path):
    assert "the report has no data" in demo("report", "-o", tmp_path / "page.html", "--site", "NOWHERE").stderr
