import random

import pytest

from logpipe.enrich.redaction import redact, redact_event, redact_events

JWT = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJwaWxvdCJ9.c2lnbmF0dXJl"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("get https://alice:s3cret@data.example.org/f", "get https://alice:[REDACTED]@data.example.org/f"),
        ("mysql://apel:p@ss:w0rd@db.example.org:3306/apel", "mysql://apel:[REDACTED]@db.example.org:3306/apel"),
        ("redis://:s3cret@cache", "redis://:[REDACTED]@cache"),
        ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer [REDACTED]' x"),
        ("authorization: basic dTpw", "authorization: basic [REDACTED]"),
        ("sent Bearer a1b2c3d4e5f6 to the CE", "sent Bearer [REDACTED] to the CE"),
        ("sent Bearer AbCdEfGhIjKlMnOpQrStUvWx", "sent Bearer [REDACTED]"),
        ("root://se//f?authz=Bearer%20a1b2c3d4e5&x=1", "root://se//f?authz=Bearer%20[REDACTED]&x=1"),
        (f"token {JWT} expired", "token [REDACTED] expired"),
        ("run --password=s3cret --fast", "run --password=[REDACTED] --fast"),
        ("run --password s3cret --fast", "run --password [REDACTED] --fast"),
        ("run --db-password 'two words' -v", "run --db-password [REDACTED] -v"),
        ('run --api-key="two words" -v', "run --api-key=[REDACTED] -v"),
        ("run -passwd s3cret", "run -passwd [REDACTED]"),
        ("run --pass=s3cret", "run --pass=[REDACTED]"),
        ("run --pass s3cret", "run --pass [REDACTED]"),
        ("export PGPASSWORD=s3cret;psql", "export PGPASSWORD=[REDACTED];psql"),
        ("AWS_SECRET_ACCESS_KEY=s3cret DB_PASS=x", "AWS_SECRET_ACCESS_KEY=[REDACTED] DB_PASS=[REDACTED]"),
        ("https://x.example.org/?access_token=s3cret&page=2", "https://x.example.org/?access_token=[REDACTED]&page=2"),
        ('{"password": "s3cret", "a": 1}', '{"password": [REDACTED], "a": 1}'),
        ('Password = "s3cret"', "Password = [REDACTED]"),
        ("curl -s -u alice:s3cret https://x", "curl -s -u alice:[REDACTED] https://x"),
        ("mysql -h db -u apel -ps3cret apel", "mysql -h db -u apel -p[REDACTED] apel"),
        ("sshpass -p s3cret ssh wn1", "sshpass -p [REDACTED] ssh wn1"),
    ],
)
def test_a_secret_goes_and_the_rest_stays(text, expected):
    event = {"message": text, "job.exec_hosts": [text], "job.cores": 1}
    redact_event(event)
    assert event == {"message": expected, "job.exec_hosts": [expected], "job.cores": 1}
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "AUTHENTICATE:1004:Failed to authenticate using PASSWORD|AUTHENTICATE:1004:Failed to authenticate using TOKEN",
        "Permission denied (publickey,password).",
        "Failed to read token: No such file or directory",
        "Bearer token not found",
        "run --token-file /etc/condor/tokens.d/pilot --password --verbose",
        "https://ce.example.org:8443/ce-cream/services/CREAM2 for slot1@wn1.example.org",
        "PWD=/home/alice bypass=1 compass=north",
        "runpilot3-wrapper.sh -s NORTH -p 25443 -u managed",
        "mysql -P3306 -p",
        "Token == undefined",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize("unit", ["://a:", "password='", "curl ", "--a-", "eyJaaaaaaaaa", "bearer a", "mysql "])
def test_a_long_hostile_line_is_handled(unit):
    assert redact(unit * 20_000 + " --password=s3cret").count("s3cret") == 0


def test_among_thousands_of_events_each_secret_is_found_in_its_own():
    texts = (
        "plain",
        "two\nlines",
        'a "],[" b',
        "using SCITOKENS",
        "https://ce",
        "a@b",
        "ftp://me:s3cret@se",
        "TOKEN=x",
    )
    chance = random.Random(1)
    events = [{"job.cores": 1, "message": chance.choice(texts), "job.name": chance.choice(texts)} for _ in range(2500)]
    expected = [event | {name: redact(event[name]) for name in ("message", "job.name")} for event in events]
    assert events != expected
    redact_events(events)
    assert events == expected
