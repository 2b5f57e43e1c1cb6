import subprocess
from codecs import BOM_UTF8
from datetime import UTC, datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from logpipe.errors import LogpipeError
from tests.network.clients import CLIENTS, serving

pytestmark = pytest.mark.parametrize("client", CLIENTS)


def older_authority(may_sign=True):
    """As Elasticsearch's tools made them until 2025: with no key usage."""
    model = trustme.CA()
    key = serialization.load_pem_private_key(model.private_key_pem.bytes(), None)
    full = x509.load_pem_x509_certificate(model.cert_pem.bytes())
    dates = full.not_valid_before_utc, full.not_valid_after_utc
    bare = (
        x509.CertificateBuilder(full.subject, full.subject, key.public_key(), 1, *dates)
        .add_extension(x509.BasicConstraints(may_sign, None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return trustme.CA.from_pem(bare.public_bytes(serialization.Encoding.PEM), model.private_key_pem.bytes())


def test_an_authority_that_states_no_key_usage_is_trusted(client, tmp_path):
    (authority := older_authority()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(authority.issue_cert("127.0.0.1")) as server:
        assert client(server.url, ca_file=tmp_path / "ca.pem")


@pytest.mark.parametrize("fault", ["another authority", "another host", "expired", "no authority"])
def test_certificates_are_still_verified(client, fault, tmp_path):
    (authority := older_authority(may_sign=fault != "no authority")).cert_pem.write_to_path(tmp_path / "ca.pem")
    signer = older_authority() if fault == "another authority" else authority
    end = datetime(2020, 1, 1, tzinfo=UTC) if fault == "expired" else None
    with serving(signer.issue_cert("far.test" if fault == "another host" else "127.0.0.1", not_after=end)) as server:
        for ca_file in (tmp_path / "ca.pem", tmp_path):
            with pytest.raises(LogpipeError, match="CERTIFICATE_VERIFY_FAILED"):
                client(server.url, ca_file=ca_file)
    assert server.requests == []


@pytest.mark.parametrize("layout", ["plain", "hashed", "both", "from Windows"])
def test_a_folder_of_authorities_is_trusted(client, layout, tmp_path):
    authority = trustme.CA()
    pem = authority.cert_pem.bytes()
    digest = subprocess.run(["openssl", "x509", "-noout", "-hash"], input=pem, capture_output=True, check=True).stdout
    plain, hashed = tmp_path / "Grid-CA.pem", tmp_path / f"{digest.decode().strip()}.0"
    saved = BOM_UTF8 + pem.replace(b"\n", b"\r\n") if layout == "from Windows" else pem
    (hashed if layout == "hashed" else plain).write_bytes(saved)
    if layout == "both":
        hashed.symlink_to(plain.name)
    trustme.CA().cert_pem.write_to_path(tmp_path / "Another-CA.pem")
    trustme.CA().private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "Grid-CA.signing_policy").write_text("pos_rights globus CA:sign\n")
    (tmp_path / "0badc0de.0").symlink_to("Withdrawn-CA.pem")
    with serving(authority.issue_cert("127.0.0.1")) as server:
        assert client(server.url, ca_file=tmp_path)


def test_an_authority_that_was_set_aside_in_the_folder_does_not_count(client, tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "Grid-CA.pem.rpmsave")
    with serving(authority.issue_cert("127.0.0.1")) as server, pytest.raises(LogpipeError, match="folder has no"):
        client(server.url, ca_file=tmp_path)
