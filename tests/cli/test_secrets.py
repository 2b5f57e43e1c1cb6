"""No command stores or shows a secret, whatever file it came from."""

import json

SECRET = "9f3c07b1e6d24a58Zq"
URL = f"https://s3.example.org/in.tar?X-Amz-Expires=60&X-Amz-Signature={SECRET}"
CLAIM = f'<192.0.2.7:9618>#1773100000#4#[Encryption=\\"YES\\";]{SECRET}'
KEY = ["-----BEGIN PRIVATE KEY-----", SECRET * 3, f"{SECRET[:10]}==", "-----END PRIVATE KEY-----"]
SCRIPT = f"load --password \\\n  {SECRET}\nsetenv DB_PASSWORD {SECRET}\n" + "\n".join(KEY)


def write_logs(logs):
    """Nine events, of which seven have the secret."""
    (logs / "job.log").write_text(
        f"012 (1.000.000) 2026-03-10 10:00:00 Job was held.\n\tCannot fetch {URL} today\n\tCode 13 Subcode 2\n...\n"
    )
    (logs / "q.txt").write_text(
        f'ClaimId = "{CLAIM}"\nClusterId = 3\nJobStatus = 2\nProcId = 0\nQDate = 1773100000000\n'
    )
    lines = [rf"GAHP[42] <- 'SUBMIT 3 [\ MyProxyPassword\ =\ {json.dumps(SECRET)}\ ]'"]
    lines += [f"GAHP[42] (stderr) -> {line}" for line in KEY]
    (logs / "GridmanagerLog.alice").write_text("".join(f"03/10/26 10:00:05 [41] {line}\n" for line in lines))
    (logs / "lsb.acct").write_text(f'"JOB_FINISH" "10.108" 1773100000 7 500 0 1 "DB_PASSWORD=""a {SECRET}""; load"\n')
    (logs / "1.out").write_text(
        "Sender: LSF System <lsfadmin@node1>\nSubject: Job 1: <load> in cluster <north> Done\n\n"
        "Job <load> was submitted from host <login1> by user <bo> in cluster <north> at Tue Mar 10 09:00:00 2026.\n"
        f"Your job looked like:\n\n{'-' * 60}\n# LSBATCH: User input\n{SCRIPT}\n{'-' * 60}\n\n"
        "Successfully completed.\n\nThe output (if any) is above this job summary.\n"
    )


def test_no_secret_reaches_the_store_or_any_output(logpipe, logs, tmp_path):
    write_logs(logs)
    outputs = [logpipe("parse", *logs.iterdir()), logpipe("ingest", logs), logpipe("correlate"), logpipe("holds")]
    outputs += [logpipe("holds", "-", input=(logs / "job.log").read_text()), logpipe("search", "--json")]
    outputs += [logpipe("report", "-o", tmp_path / "report.html"), logpipe("parse", URL, status=1)]

    events = logpipe.search()
    assert (len(events), sum("[REDACTED]" in json.dumps(event) for event in events)) == (9, 7)
    assert logpipe.search("job.id:1.0")[0]["hold.reason"] == f"Cannot fetch {URL} today".replace(SECRET, "[REDACTED]")
    texts = [each.stdout + each.stderr for each in outputs]
    texts += [path.read_text("latin-1") for path in (tmp_path / "report.html", *logpipe.data_dir.iterdir())]
    assert not any(SECRET[:10].lower() in text.lower() for text in texts)


def test_a_key_that_is_read_in_two_runs_is_removed(logpipe, logs):
    for part in (KEY[:2], KEY[2:]):
        with (logs / "GridmanagerLog.alice").open("a") as log:
            log.writelines(f"03/10/26 10:00:05 [41] GAHP[42] (stderr) -> {line}\n" for line in part)
        logpipe("ingest", logs)
    said = [event["message"].partition("-> ")[2] for event in reversed(logpipe.search())]
    assert said == [KEY[0], "[REDACTED]", "[REDACTED]", KEY[3]]
