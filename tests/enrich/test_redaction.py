"""In each case, what is between « and » has to go, and all else has to stay."""

import copy
import html
import json
import random
import re
from urllib.parse import quote

import pytest

from logpipe.enrich.redaction import redact, redact_event, redact_events

JWT = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJwaWxvdCJ9.c2lnbmF0dXJl"
HEX = "9f3c07b1e6d24a58" * 2
CLAIM = "<192.0.2.7:9618?addrs=192.0.2.7-9618&noUDP&sock=startd_15_d356>#1773100000#4#"
SESSION = '[Encryption="YES";Integrity="YES";CryptoMethods="AES";]'
KEY_LINES = ["Qm7xT0pLr9+vWc2aZk4/HsYd8NfE1uJgB5oXi3RtKq6MyVn0CwAe7LbPz2Dh9SjU", "u4Gf/8TnWq1Zc+Ke5" * 3, "k7Rw2Q=="]
KEY = "\n".join(KEY_LINES)
BEGIN, END = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"

CLAIMS = [
    f'ClaimId = "{CLAIM}{SESSION}«{HEX}»"\nClusterId = 3',
    f"Got request for claim {CLAIM}«{HEX}» from schedd",
    f'ChildClaimIds = {{ "{CLAIM}«{HEX}»","{CLAIM}{SESSION}«{HEX}»" }}',
    f'Capability = "{CLAIM}«{HEX}»"',
    f'Capability = «"{HEX}"»',
    'ClaimId = «"anything"»',
    'Capability = «"anything"»',
    '_condor_privKey2 = «"anything"»',
    'ClaimIdList = «{ "one", "two" }»; Cpus = 1',
    'TransferKey = «"1#67cea1b05e6f7a8b"»',
    "FileTransfer::HandleCommands read transkey=«2#67cea1b05e6f7a8b» ok",
    "the transfer key «2#67cea1b05e6f7a8b» is unknown",
    '<a n="TransferKey"><s>«1#67cea1b0»</s></a>',
    f"inherit FamilySessionKey:«family:ce01:15:1773100000#{HEX}» done",
    f"session ce01:15:1773100000#{SESSION}«{HEX}» made",
    f"using session key «{HEX}» now",
]
URLS = [
    "get https://alice:«s3cret»@data.example.org/f",
    "get https://alice@example.org:«s3cret»@data.example.org/f",
    "mysql://apel:«p@ss:w0rd»@db.example.org:3306/apel",
    "s3://AKID:«ab/cd+ef»@bucket/f",
    "redis://:«s3cret»@cache",
    "git clone https://x-access-token:«a1b2c3d4e5»@git.example.org/a",
    f"git clone https://«{HEX}»@git.example.org/a",
    f"https://s3.example.org/b/f?X-Amz-Credential=«AK1%2F2026»&X-Amz-Expires=60&X-Amz-Signature=«{HEX}» gave 503",
    "https://s3.example.org/b/f?X-Amz-Security-Token=«Fw%2Bo/c=»&x=1",
    "(https://s3.example.org/b/f?Expires=1&Signature=«ab%2Bcd%3D»): 403",
    f"https://gcs.example.org/b/f?X-Goog-Signature=«{HEX}»,https://example.org/next",
    "https://blob.example.org/c/f?sv=2024-11-04&sig=«a%2Fb%26c%3D»&sp=r",
    "https://swift.example.org/v1/f?temp_url_sig=«abc»&temp_url_expires=1",
    "root://se//f?authz=«abcdef»: no such file",
    "root://se//f?authz=Bearer%20«a1b2c3d4e5»&x=1",
    "root://eos//f?cap.sym=«abc=»&cap.msg=«def»&mgm.id=7",
    "https://x.example.org/?access_token=«s3cret»&page=2",
    f"https://x.example.org/?key=«{HEX}»&code=«{HEX}»&page=2",
    "https://x.example.org/?user=a&password=«a,b%26c»&page=2",
    "DefaultEndpointsProtocol=https;AccountKey=«ab+c/d==»;EndpointSuffix=example.org",
]
TOKENS = [
    "-H 'Authorization: Bearer «abc»' x",
    'Authorization: Bearer "«abc!def»" sent',
    "run --oauth2-bearer «abcdef» -v",
    "authorization: basic «dTpw»",
    "Proxy-Authorization: Negotiate «YIIabc==» sent",
    f"TransferHeaderAuthorization: «{HEX}» sent",
    f"Authorization: Custom «{HEX}» sent",
    "Authorization: AWS «AKID:c2ln+/=» sent",
    f"Authorization: AWS4-HMAC-SHA256 «Credential=AK/2026/s3, SignedHeaders=host;range, Signature={HEX}» sent",
    f'Authorization: Digest «username="a", response="{HEX}"» sent',
    '{"Authorization": "Basic «dTpw»", "Accept": "*/*"}',
    '{"Authorization":["Basic «dTpw»"]}',
    "Authorization%3A+Basic+«dTpw»&x=1",
    "-H 'Cookie: «sid=abcdef; theme=dark»' x",
    "sent Bearer «a1b2c3d4e5f6» to the CE",
    "sent Bearer «AbCdEfGhIjKlMnOpQrStUvWx»",
    "curl -H 'X-Auth-Token: «abcdef»' https://x",
    'curl -H "X-API-Key:«abcdef»" https://x',
    "PRIVATE-TOKEN: «abc123» sent",
    f"token «{JWT}» expired",
    f"it sent «{JWT}».",
    f"cut «{JWT[:30]}»",
    f"?next=%2Fdata%3Fx%3D«{JWT}»%26y%3D1",
    f"one\\n«{JWT}»\\ntwo",
    f"wrapped «{JWT[:25]}\\\n{JWT[25:]}» here",
    "encrypted «eyJhbGciOiJkaXIifQ..aXY.Y2lwaGVy.dGFn» here",
    "got «MDAxY2xvY2F0aW9uIGV4YW1wbGUK» from dCache",
    f"Failed to verify token: «{HEX}» is unknown",
    "token: «abcdef»\nuser: alice",
]
PASSWORDS = [
    "run --password=«s3cret» --fast",
    "run --password «s3cret» --fast",
    "run --db-password «'two words'» -v",
    'run --api-key=«"two words"» -v',
    "run -passwd «s3cret»",
    "run --pass=«s3cret»",
    "run --pass «s3cret»",
    "oauthTokenSecret=«s3cret» sent",
    "run --password=«two\\ words» -v",
    "run --password «'it'\\''s mine'» -v",
    "run --password «'it'\"'\"'s mine'» -v",
    "run --password «'it''s mine'» -v",
    'run --password «"say \\"hi there\\" twice"» -v',
    "run --password «$'two words'» -v",
    "run --password «\u201ctwo words\u201d» -v",
    'run --password «" ;odd"» -v',
    'run --password «"two\nlines"» -v',
    'run --password «"cut off here»\nnext',
    "run --password=«a&b,c)d» -v",
    "run '--password=«two words»' -v",
    "run --password \\\n  «hunter» -v",
    "run --password \\;  «hunter» -v",
    "Arguments = \"'--password' «'hunter'» '-v'\"",
    "Arguments = \"''--password'' «''two words''» -v\"",
    'Arguments = "--password=«hunter» input"',
    'Environment = "DB_PASSWORD=«hunter» HOME=/home/alice"',
    '["run", "--password", «"hunter"», "-v"]',
    '["run","--password",«"hunter"»,"-v"]',
    '"export DB_PASSWORD=«""two words""»; load" 0',
    'password = «"""two words"""»',
    'SUBMIT 3 [\\ MyProxyPassword\\ =\\ «"two\\ words"»;\\ Cmd\\ =\\ "x"\\ ]',
    'SUBMIT 3 [\\ Args\\ =\\ "--password=«hunter»\\ --fast"\\ ]',
    "run ${DB_PASSWORD:-«hunter»} -v",
    "docker --config /etc/d login -p «hunter» registry.example.org",
    "run --pa\\\nssword «hunter» -v",
    "export PGPASSWORD=«s3cret»;psql",
    "AWS_SECRET_ACCESS_KEY=«/K7MDENG/bPxRfiCY» DB_PASS=«x» SSHPASS=«y» SECRET_KEY=«z»",
    f"DB_PASSWORD_PROD=«{HEX}» PASSWORD2=«x» SERVICE_KEY=«{HEX}» run",
    "Server=db;Uid=alice;Pwd=«hunter»;Database=jobs",
    "connect(user=alice, password=«hunter», port=1)",
    "setenv DB_PASSWORD «hunter»\nload",
    "aws configure set aws_secret_access_key «hunter»",
    "machine se.example.org login alice password «hunter»",
    '{"password": «"s3cret"», "a": 1}',
    '{"password":«"s3cret"»,"a":1}',
    "{'password' => «'s3cret'»}",
    'os.environ["DB_PASSWORD"] = «"hunter"»',
    '{"name": "DB_PASSWORD", "value": «"hunter"»}',
    'Password = «"s3cret"»',
    "db:\n  password: «hunter»\n  port: 1",
    "db:\n  password: «correct horse battery» # mine\n  port: 1",
    "db:\n  password: |\n    «hunter»\n  port: 1",
    "[db]\npassword = «a;b|c»\nport = 1",
    "login failed for alice with password: «hunter2» at 10",
    "the password is «hunter2» now",
    "<password>«two words»</password>",
    "<name>fs.s3a.secret.key</name>\n<value>«hunter»</value>",
    "CREATE USER a IDENTIFIED BY «'hunter'»; ALTER ROLE a PASSWORD «'hunter'»;",
    "curl -s -u alice:«s3cret» https://x",
    "curl 'https://x/?a&b;c' -su 'alice:«two words»' -O",
    "curl --user alice:«'two words'» https://x",
    "mysql -h db -u apel -p«s3cret» apel",
    "mysql -u apel \\\n  -p«'two words'» apel",
    "mysqldump '-u' 'apel' '-p«s3cret»' 'apel'",
    "sshpass -p «s3cret» ssh -p 22 wn1",
    "docker login -u alice -p «hunter» registry.example.org; mkdir -p out",
    "'podman' 'login' '-p' «'hunter'» 'registry.example.org'",
    "echo «hunter» | docker login --password-stdin registry.example.org",
    "kinit alice <<< «'hunter'»",
    "ldapsearch -x -w «hunter» -b o=grid",
    "openssl rsa -passin pass:«hunter» -in key.pem",
]
KEYS = [
    f"cat > k <<END\n{BEGIN}\n«{KEY}»\n{END}\nEND\nrun",
    f"{BEGIN}\n«Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{KEY}»\n{END}",
    f"{BEGIN} «{' '.join(KEY_LINES)}» {END} was refused",
    f"{BEGIN}\n«{KEY}»\nand then it stopped",
    f"{BEGIN}\n«{KEY[:70]}»",
    f"«{KEY[60:]}»\n{END}\nrun",
    f"it ended with\n«{KEY}»\n{END}",
    f"key «MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{KEY}» was refused",
]
CASES = [*CLAIMS, *URLS, *TOKENS, *PASSWORDS, *KEYS]


def plain(case):
    return case.replace("«", "").replace("»", "")


def redacted(case):
    return re.sub("(?s)«.*?»", "[REDACTED]", case)


@pytest.mark.parametrize("case", CASES)
def test_a_secret_goes_and_the_rest_stays(case):
    text, expected = plain(case), redacted(case)
    event = {"message": text, "job.exec_hosts": [text, 1], "nested": {"a": [text]}, "job.cores": 1}
    redact_event(event)
    assert event["message"] == expected
    assert event == {"message": expected, "job.exec_hosts": [expected, 1], "nested": {"a": [expected]}, "job.cores": 1}
    assert redact(expected) == expected


ESCAPINGS = {
    "json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json for html": lambda text: re.sub(
        "[&<>=']", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/")
    ),
    "percent": lambda text: quote(text, safe=""),
    "every byte": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "hexadecimal": lambda text: "".join(f"\\x{byte:02x}" for byte in text.encode()),
    "gahp": lambda text: text.replace("\\", "\\\\").replace(" ", "\\ "),
    "xml": html.escape,
}


@pytest.mark.parametrize("inner", ESCAPINGS)
@pytest.mark.parametrize("outer", [None, *ESCAPINGS])
def test_a_secret_goes_however_it_is_escaped(inner, outer):
    def escaped(text):
        return ESCAPINGS[outer](ESCAPINGS[inner](text)) if outer else ESCAPINGS[inner](text)

    leaks = []
    for case in filter(lambda case: plain(case).isascii(), CASES):
        event = {"message": f"before\n{escaped(plain(case))}\n(after)"}
        redact_event(event)
        text = event["message"]
        words = re.findall(r"[A-Za-z0-9]{4,}", " ".join(re.findall("(?s)«(.*?)»", case)))
        is_leaked = any(escaped(word) in text for word in words if word not in redacted(case))
        if is_leaked or not (text.startswith("before\n") and text.endswith("\n(after)")) or redact(text) != text:
            leaks.append((case, text))
    assert leaks == []


@pytest.mark.parametrize(
    "text",
    [
        "AUTHENTICATE:1004:Failed to authenticate using PASSWORD|AUTHENTICATE:1004:Failed to authenticate using TOKEN",
        "TOKEN:2:Failed to find a signing key|PASSWD:1:No key",
        "Permission denied (publickey,password).",
        "Failed password for root from 192.0.2.1 port 22 ssh2",
        "Access denied for user 'apel'@'db' (using password: YES)",
        "passwd: Authentication token manipulation error",
        "cat: /etc/passwd: unreadable",
        "cannot read password: no such file",
        "Failed to read token: No such file or directory",
        "Failed to verify token: expired",
        "Failed to fetch token: https://iam01.example.org:443/token gave 403",
        "SecretManager$InvalidToken: appattempt_1445144423722_0020_000001 not found",
        "Token: Token { kind: ContainerToken, service: 192.0.2.1:8041 }",
        'secret "pilot" not found',
        "Unable to verify Certificate, Public Key, and Private Key: regenerating",
        "Bearer token not found",
        "docker://almalinux:9@sha256:ab12 from https://se.example.org:443/a/b@c and root://se://d@e",
        "Failed to get authorization: Permission denied",
        'curl -H "Authorization: Bearer $TOKEN" -u alice https://x:443/',
        'export BEARER_TOKEN=$(cat /tmp/bt_u1000) DB_PASSWORD="$PASSWORD" BEARER_TOKEN_FILE=/tmp/bt_u1000',
        "run --token-file /etc/condor/tokens.d/pilot --password --verbose --no-password input",
        "ssh --private-key ~/.ssh/id_rsa",
        'read -p "Password: " answer; grep "password=" "my file"',
        'password="" user="alice"',
        "[db]\npassword =\nport = 1",
        "https://ce.example.org:8443/ce-cream/services/CREAM2 for slot1@wn1.example.org",
        "https://x.example.org/?key=name&code=404",
        "PWD=/home/alice bypass=1 compass=north pass=2 sig=9",
        "PASS: test_transfer",
        "runpilot3-wrapper.sh -s NORTH -p 25443 -u managed",
        "mysql -P3306 -p; mkdir -pv out; sshpass -e ssh -p 22 wn1",
        "Token == undefined && Token =?= undefined",
        f'PublicClaimId = "{CLAIM}..."',
        "schedd.example.org#12.0#1773100000",
        "/atlas/Role=pilot/Capability=NULL with capability: <memory:1024, vCores:1> and Capability = 8.0",
        '<DOWNTIME ID="1" PRIMARY_KEY="104512G0">',
        "at org.example.HotkeyJobScheduler.run(HotkeyJobScheduler.java:12)",
        f"grep -c -- '{BEGIN}' key.pem",
        f"-----BEGIN CERTIFICATE-----\n{KEY}\n-----END CERTIFICATE-----",
        "\u0130stanbul is 100%25 \\o/ &amp; so on",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "unit", ["://a:", "password='", "curl ", "--a-", "eyJaaaaaaaaa", "bearer a", "mysql ", "token:", "\\", "%25", BEGIN]
)
def test_a_long_hostile_line_is_handled(unit):
    assert redact(unit * 20_000 + "\n\n--password=s3cret").count("s3cret") == 0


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
    redact_events(events, {})
    assert events == expected


def test_a_secret_is_followed_from_record_to_record_wherever_the_file_is_cut():
    passed_on = [
        BEGIN,
        *(f"«{line}»" for line in KEY_LINES),
        END,
        "Zm9vYmFy",
        "load --password \\",
        "  «hunter» -v",
        "ok",
    ]
    lines = [f"GAHP[42] (stderr) -> {line}" for line in passed_on]
    lines.insert(2, "Found job 12.0 --- inserting")
    events = [{"message": plain(line)} for line in lines]
    for cut in range(len(events)):
        some, state = copy.deepcopy(events), {}
        redact_events(some[:cut], state)
        state = json.loads(json.dumps(state))
        redact_events(some[cut:], state)
        assert [event["message"] for event in some] == list(map(redacted, lines))
        assert state == {}
