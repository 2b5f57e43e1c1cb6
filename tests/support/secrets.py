"""Logs with secrets that version 0.1.0 stored."""

import json

SECRET = "9f3c07b1e6d24a58Zq"
WORD = "swordfish"
"""No mask of the clustering hides this one, so it gets into the template of a cause."""
URL = f"https://s3.example.org/in.tar?X-Amz-Expires=60&X-Amz-Signature={SECRET}"
CLAIM = f'<192.0.2.7:9618>#1773100000#4#[Encryption=\\"YES\\";]{SECRET}'
KEY = ["-----BEGIN PRIVATE KEY-----", SECRET * 3, f"{SECRET[:10]}==", "-----END PRIVATE KEY-----"]
SCRIPT = f"load --password \\\n  {SECRET}\nsetenv DB_PASSWORD {SECRET}\n" + "\n".join(KEY)


def write_logs(logs):
    """Ten events, of which eight have a secret."""
    (logs / "job.log").write_text(
        f"012 (1.000.000) 2026-03-10 10:00:00 Job was held.\n\tCannot fetch {URL} today\n\tCode 13 Subcode 2\n...\n"
        f"012 (2.000.000) 2026-03-10 10:00:00 Job was held.\n\tCannot run docker login -p {WORD} here\n...\n"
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


def has_secret(text):
    return SECRET[:10].lower() in text.lower() or WORD in text
