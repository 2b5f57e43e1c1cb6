"""No command stores or shows a secret, whatever file it came from."""

import json

from tests.support.secrets import KEY, SECRET, URL, has_secret, write_logs


def test_no_secret_reaches_the_store_or_any_output(logpipe, logs, tmp_path):
    write_logs(logs)
    outputs = [logpipe("parse", *logs.iterdir()), logpipe("ingest", logs), logpipe("correlate"), logpipe("holds")]
    outputs += [logpipe("holds", "-", input=(logs / "job.log").read_text()), logpipe("search", "--json")]
    outputs += [logpipe("report", "-o", tmp_path / "report.html"), logpipe("parse", URL, status=1)]

    events = logpipe.search()
    assert (len(events), sum("[REDACTED]" in json.dumps(event) for event in events)) == (10, 8)
    assert logpipe.search("job.id:1.0")[0]["hold.reason"] == f"Cannot fetch {URL} today".replace(SECRET, "[REDACTED]")
    texts = [each.stdout + each.stderr for each in outputs]
    texts += [path.read_text("latin-1") for path in (tmp_path / "report.html", *logpipe.data_dir.iterdir())]
    assert not any(map(has_secret, texts))


def test_a_key_that_is_read_in_two_runs_is_removed(logpipe, logs):
    for part in (KEY[:2], KEY[2:]):
        with (logs / "GridmanagerLog.alice").open("a") as log:
            log.writelines(f"03/10/26 10:00:05 [41] GAHP[42] (stderr) -> {line}\n" for line in part)
        logpipe("ingest", logs)
    said = [event["message"].partition("-> ")[2] for event in reversed(logpipe.search())]
    assert said == [KEY[0], "[REDACTED]", "[REDACTED]", KEY[3]]
