"""What a centre's CA folder says beside its certificates: CRLs and namespaces."""

import subprocess
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from apel.admin.links import check_link
from apel.model.endpoint import Address, Endpoint
from apel.model.errors import BadMessage, Unavailable
from apel.transport.openssl import verify
from tests.servers.base import free_port
from tests.servers.pki import Authority, distinguished

BASE = "/DC=org/DC=example"
CA, HOST = f"{BASE}/CN=Test CA", f"{BASE}/CN=site.example.org"


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def centre(ca, tmp_path):
    (tmp_path / "dns").write_text(HOST)
    return Endpoint(addresses=(), capath=ca.capath, signers=tmp_path / "dns", check_crls=True)


def signed(ca, *options, name="site.example.org", **more):
    host = ca.issue(name, key=ec.generate_private_key(ec.SECP256R1()), **more)
    command = ["openssl", "smime", "-sign", "-signer", host.certificate, "-inkey", host.key]
    return subprocess.check_output([*command, *options], input=b"text", timeout=30)


def beside(ca, suffix):
    return next(ca.capath.glob("*.0")).with_suffix(suffix)


def said(endpoint, level):
    return " ".join(each.text for each in check_link(endpoint, False) if each.level == level)


@pytest.mark.parametrize("days", [(-9, -1), (1, 9), None])
def test_a_listed_signer_s_message_waits_for_a_current_crl(ca, centre, days):
    message = signed(ca)
    ca.publish_crl(*days) if days else (ca.capath / "ca.crl").unlink()
    with pytest.raises(Unavailable, match="renew the CRLs"):
        verify(message, centre)
    for bad in (signed(ca, name="stranger"), message.replace(b"text", b"test")):
        with pytest.raises(BadMessage):
            verify(bad, centre)
    assert "has a current CRL" in said(centre, "fault")
    ca.publish_crl()
    assert verify(message, centre).signer == HOST
    assert said(centre, "fault") == ""


def test_check_names_the_cas_that_lack_a_crl_in_a_file_too(ca, centre, tmp_path):
    stale, bare = Authority(tmp_path / "a", "Stale CA"), Authority(tmp_path / "b", "Bare CA")
    stale.publish_crl(-9, -1)
    files = ca.cafile, ca.capath / "ca.crl", stale.cafile, stale.capath / "ca.crl", bare.cafile
    (tmp_path / "all").write_bytes(b"".join(file.read_bytes() for file in files))
    warnings = said(replace(centre, capath=tmp_path / "all"), "warning")
    assert "out of date for 1 CA: Stale CA" in warnings
    assert "missing for 1 CA: Bare CA" in warnings


def test_check_warns_of_a_doubtful_signer_and_of_destinations_that_lose_messages(centre):
    centre.signers.write_text(f"{HOST} SITE-A")
    places = (
        Address("stomp", path, "127.0.0.1", free_port()) for path in ("/topic/a", "/amq/queue/a")
    )
    warnings = said(replace(centre, addresses=tuple(places)), "warning")
    assert all(words in warnings for words in ("line 1", "is a topic", "no such queue"))


def namespace(pattern, issuer=f'"{CA}"', verb="PERMIT"):
    return f'#NAMESPACES-VERSION: 1.0\r\nTO Issuer {issuer} \\\r\n  {verb} Subject "{pattern}"\r\n'


def policy(subjects):
    rights = "pos_rights globus CA:sign"
    return f" access_id_CA X509 '{CA}'\n {rights}\n cond_subjects globus '{subjects}'\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "allowed"),
    [
        ({".namespaces": namespace("/C=XX/.*") + namespace(f"{BASE.lower()}/.*")}, True),
        ({".namespaces": namespace("/DC=org")}, False),
        ({".namespaces": namespace("/C=XX/.*", "SELF")}, False),
        ({".namespaces": namespace("/C=XX/.*", '"/CN=Another CA"')}, True),
        ({".namespaces": namespace(".*") + namespace(".*site.*", verb="DENY")}, False),
        ({".signing_policy": policy(f'"/C=XX/*" "{BASE}/*"')}, True),
        ({".signing_policy": policy('"/C=XX/*"')}, False),
        ({".namespaces": namespace("/C=XX/.*"), ".signing_policy": policy('"*"')}, False),
    ],
)
def test_a_ca_is_held_to_its_namespace(ca, centre, files, allowed):
    for suffix, text in files.items():
        beside(ca, suffix).write_text(text)
    if allowed:
        assert verify(signed(ca), centre).signer == HOST
    else:
        with pytest.raises(BadMessage, match="Test CA' may not sign"):
            verify(signed(ca), centre)


def test_a_ca_does_not_escape_by_an_enclosed_one(ca, centre, tmp_path):
    lower, centre = Authority(tmp_path / "a", "Lower CA", ca), replace(centre, check_crls=False)
    message = signed(lower, "-certfile", lower.cafile)
    own, handed_on = namespace(f"{BASE}/CN=Lower CA"), namespace(".*", f'"{BASE}/CN=Lower CA"')
    for text, reason in ((own, "Lower CA' may not"), (namespace(HOST) + handed_on, "Test CA' may")):
        beside(ca, ".namespaces").write_text(text)
        with pytest.raises(BadMessage, match=reason):
            verify(message, centre)
    beside(ca, ".namespaces").write_text(own + handed_on)
    assert verify(message, centre).signer == HOST


def test_a_damaged_namespace_is_the_centre_s_trouble(ca, centre):
    beside(ca, ".namespaces").write_text(namespace(".*") + "TO Issuer")
    with pytest.raises(Unavailable, match="line 4"):
        verify(signed(ca), centre)
    assert "line 4" in said(centre, "fault")


def test_a_dn_is_spelt_as_by_ssm(ca, centre):
    values = (NameOID.SERIAL_NUMBER, "7"), (NameOID.COMMON_NAME, r"a + b, \AB")
    both = x509.RelativeDistinguishedName(x509.NameAttribute(*each) for each in values)
    message = signed(ca, subject=x509.Name([*distinguished("x").rdns, both]))
    assert verify(message, centre).signer == rf"{BASE}/CN=x/serialNumber=7/CN=a + b, \AB"
