"""Signing, encryption, and whom a centre believes."""

import random
import subprocess
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import BadMessage, ConfigError, Unavailable
from apel.transport.base import MAX_PARCEL_BYTES, Parcel
from apel.transport.signing import Signer, expiry_warning
from apel.transport.verifying import Opened, Verifier
from tests.paths import RECORDED
from tests.servers.pki import Authority

BODY = b"APEL-sync-message: v0.1\nSite: A\n\nNumberOfJobs: 10\n%%\n"
TEXT = b"Content-Type: text/plain\n\n" + BODY
SIGNED = RECORDED / "apel/signed"


def holding(identity, **settings):
    return Endpoint(addresses=(), certificate=identity.certificate, key=identity.key, **settings)


def wrapped(identity, revision=7, **settings):
    return Signer(holding(identity, **settings)).wrap("name", BODY, revision)


def openssl(*arguments, given):
    done = subprocess.run(
        ["openssl", *arguments], input=given, capture_output=True, check=True, timeout=30
    )
    return done.stdout


def signed_by_openssl(identity, *options, part=TEXT):
    command = ["smime", "-sign", "-signer", identity.certificate, "-inkey", identity.key]
    return Parcel("name", openssl(*command, *options, given=part))


@pytest.fixture
def trusting(authority, site, centre, tmp_path):
    (tmp_path / "signers").write_text(f"# sites\n\n{site.dn}\n")
    return holding(centre, capath=authority.capath, signers=tmp_path / "signers", check_crls=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [("summary-v0.4.ssm.eml", "summary-v0.4.txt"), ("job-v0.4.cryptography.eml", "job-v0.4.txt")],
)
def test_the_recorded_messages_verify(tmp_path, name, text):
    dn = "/DC=org/DC=example/O=Example Grid/CN=site.example.org"
    (tmp_path / "signers").write_text(dn)
    trust = (SIGNED / "test-ca.pem").read_bytes() + (SIGNED / "test-ca.crl.pem").read_bytes()
    (tmp_path / "ca").write_bytes(trust)
    endpoint = Endpoint(
        addresses=(), capath=tmp_path / "ca", signers=tmp_path / "signers", check_crls=True
    )
    opened = Verifier(endpoint).unwrap(Parcel(name, (SIGNED / name).read_bytes()))
    assert (opened.body, opened.signer) == ((RECORDED / "apel/messages" / text).read_bytes(), dn)


def test_only_the_signed_revision_counts(trusting, site):
    parcel = wrapped(site)._replace(revision=99)
    assert Verifier(trusting).unwrap(parcel) == Opened(BODY, site.dn, 7, None)


def test_the_signing_time_stands_in_for_a_revision(trusting, site):
    before_ms = int(time.time() - 1) * 1000
    for parcel in (wrapped(site, None), signed_by_openssl(site)):
        assert before_ms <= Verifier(trusting).unwrap(parcel).revision <= time.time() * 1000
    assert Verifier(trusting).unwrap(signed_by_openssl(site, "-noattr")).revision is None


def test_an_elliptic_curve_key_and_a_name_beyond_ascii(trusting, authority):
    identity = authority.issue("hôte/a, b", key=ec.generate_private_key(ec.SECP256R1()))
    trusting.signers.write_text(identity.dn, "utf-8")
    assert Verifier(trusting).unwrap(wrapped(identity)).signer == identity.dn


def test_opaque_signatures_and_quoted_printable_are_read(trusting, site):
    quoted = b"Content-Type: text/plain\nContent-Transfer-Encoding: quoted-printable\n\nA=3D=\nb"
    unwrap = Verifier(trusting).unwrap
    assert unwrap(signed_by_openssl(site, "-nodetach")).body == BODY
    assert unwrap(signed_by_openssl(site, part=quoted)).body == b"A=b"


@pytest.mark.parametrize(
    ("old", "new"), [(b"NumberOfJobs: 10", b"NumberOfJobs: 11"), (b"Revision: 7", b"Revision: 8")]
)
@pytest.mark.parametrize("with_cas", [True, False])
def test_an_edited_message_is_refused(trusting, site, old, new, with_cas):
    endpoint = trusting if with_cas else Endpoint(addresses=(), allow_unsigned=True)
    with pytest.raises(BadMessage, match="signature is not valid"):
        Verifier(endpoint).unwrap(Parcel("name", wrapped(site).body.replace(old, new)))


def test_an_unsigned_message_is_refused_unless_allowed(trusting):
    parcel = Signer(Endpoint(addresses=())).wrap("name", BODY, 7)
    with pytest.raises(BadMessage, match="not signed"):
        Verifier(trusting).unwrap(parcel)
    assert Verifier(replace(trusting, allow_unsigned=True)).unwrap(parcel) == Opened(
        BODY, "", 7, None
    )


def test_a_name_that_no_ca_vouches_for_is_not_believed(site):
    assert Verifier(Endpoint(addresses=(), allow_unsigned=True)).unwrap(wrapped(site)).signer == ""


def test_an_expired_signer_is_refused(trusting, authority):
    with pytest.raises(BadMessage, match="certificate has expired"):
        Verifier(trusting).unwrap(signed_by_openssl(authority.issue_expired("site.example.org")))


def test_a_revoked_signer_is_refused_when_crls_are_checked(trusting, authority):
    parcel = wrapped(authority.issue_revoked("site.example.org"))
    with pytest.raises(BadMessage, match="certificate revoked"):
        Verifier(trusting).unwrap(parcel)
    assert Verifier(replace(trusting, check_crls=False)).unwrap(parcel).body == BODY


def test_a_foreign_ca_is_refused_even_if_enclosed_or_known_to_the_system(
    trusting, tmp_path, monkeypatch
):
    foreign = Authority(tmp_path, "Other CA")
    monkeypatch.setenv("SSL_CERT_FILE", str(foreign.cafile))
    monkeypatch.setenv("SSL_CERT_DIR", str(foreign.capath))
    namesake = foreign.issue("site.example.org")
    verifier = Verifier(replace(trusting, check_crls=False))
    for parcel in (wrapped(namesake), signed_by_openssl(namesake, "-certfile", foreign.cafile)):
        with pytest.raises(BadMessage, match="signature is not valid"):
            verifier.unwrap(parcel)


def test_an_unlisted_signer_is_refused_whatever_it_encloses(trusting, site, centre):
    with pytest.raises(BadMessage, match=r"centre\.example\.org' is not listed"):
        Verifier(trusting).unwrap(signed_by_openssl(centre, "-certfile", site.certificate))
    both = signed_by_openssl(site, "-signer", centre.certificate, "-inkey", centre.key)
    with pytest.raises(BadMessage, match="exactly one signature"):
        Verifier(trusting).unwrap(both)


def test_a_signer_is_bound_to_sites_as_soon_as_the_file_changes(trusting, site):
    verifier = Verifier(trusting)
    trusting.signers.write_text(f"{site.dn} => Site-A, SITE-B\n{site.dn}\n{site.dn} => c\n")
    assert verifier.unwrap(wrapped(site)).sites == {"site-a", "site-b", "c"}


def test_the_signer_that_ssm_found_is_held_to_the_same_file(trusting, site):
    trusting.signers.write_text(f"{site.dn} => A")
    verifier = Verifier(Endpoint(addresses=(Address("ssm", "x"),), signers=trusting.signers))
    assert verifier.unwrap(Parcel("name", BODY, signer=site.dn)) == Opened(
        BODY, site.dn, None, {"a"}
    )
    with pytest.raises(BadMessage, match="not listed"):
        verifier.unwrap(Parcel("name", BODY, signer="/CN=other"))
    with pytest.raises(BadMessage, match="not signed"):
        verifier.unwrap(Parcel("name", BODY))


def test_the_centre_s_own_trouble_is_not_a_bad_message(trusting, site, tmp_path, monkeypatch):
    parcel, verifier = wrapped(site), Verifier(trusting)
    with pytest.raises(Unavailable, match="holds no CA"):
        Verifier(replace(trusting, capath=tmp_path)).unwrap(parcel)
    trusting.signers.write_text("")
    with pytest.raises(Unavailable, match="lists no signer"):
        verifier.unwrap(parcel)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="cannot run openssl"):
        verifier.unwrap(parcel)


@pytest.mark.parametrize("line", ["CN=site,DC=org", "/CN=site =>", "/CN=site => ,"])
def test_a_wrong_line_of_signers_is_named(trusting, line):
    trusting.signers.write_text(f"/CN=good\n{line}\n")
    with pytest.raises(ConfigError, match="line 2"):
        Verifier(trusting)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"signers": None}, "every message would be refused"),
        ({"capath": None}, "check_crls needs"),
        ({"capath": None, "check_crls": False}, "`signers` needs"),
    ],
)
def test_settings_that_cannot_work(trusting, change, reason):
    with pytest.raises(ConfigError, match=reason):
        Verifier(replace(trusting, **change))


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        (b"Content-Type: text/plain\nAPEL-Revision: 999999999999999", "in the future"),
        (b"Content-Type: text/plain\nAPEL-Revision: -1", "not a number"),
        (b"Content-Type: text/plain\nContent-Transfer-Encoding: base64", "send text"),
        (b"APEL-sync-message: v0.1", "no Content-Type"),
    ],
)
def test_a_wrong_signed_part_is_refused(trusting, site, headers, reason):
    with pytest.raises(BadMessage, match=reason):
        Verifier(trusting).unwrap(signed_by_openssl(site, part=headers + b"\n\n" + BODY))


def test_an_oversized_parcel_is_refused(trusting):
    with pytest.raises(BadMessage, match="over the limit"):
        Verifier(trusting).unwrap(Parcel("name", bytes(MAX_PARCEL_BYTES + 1)))


def test_only_the_recipient_opens_an_encrypted_message(trusting, site, centre):
    parcel = wrapped(site, encrypt_to=centre.certificate)
    assert b"NumberOfJobs" not in parcel.body
    assert Verifier(trusting).unwrap(parcel) == Opened(BODY, site.dn, 7, None)
    with pytest.raises(BadMessage, match="cannot be decrypted"):
        Verifier(replace(trusting, certificate=site.certificate, key=site.key)).unwrap(parcel)
    with pytest.raises(BadMessage, match="set `certificate` and `key`"):
        Verifier(replace(trusting, certificate=None, key=None)).unwrap(parcel)


def test_openssl_s_encryption_is_opened_but_is_no_signature(trusting, site, centre):
    def sealed(body):
        return Parcel("x", openssl("smime", "-encrypt", "-aes128", centre.certificate, given=body))

    assert Verifier(trusting).unwrap(sealed(signed_by_openssl(site).body)).body == BODY
    with pytest.raises(BadMessage, match="not signed"):
        Verifier(trusting).unwrap(sealed(BODY))


@pytest.mark.slow
@pytest.mark.parametrize("encrypted", [False, True])
def test_a_damaged_parcel_is_refused_or_means_the_same(trusting, site, centre, encrypted):
    whole = wrapped(site, encrypt_to=centre.certificate if encrypted else None).body
    verifier, chance = Verifier(trusting), random.Random(1)
    outcomes = set()
    for _ in range(120):
        at = chance.randrange(chance.choice([600, len(whole)]))
        damage = chance.choice([b"", b"A", b"z", b"\n", b"\xff", b'"'])
        rest = whole[at + chance.choice([1, 1, 4, len(whole)]) :]
        try:
            outcomes.add(verifier.unwrap(Parcel("name", whole[:at] + damage + rest)))
        except BadMessage:
            outcomes.add("refused")
    assert outcomes - {Opened(BODY, site.dn, 7, None)} == {"refused"}


def test_a_certificate_that_cannot_work_is_refused_before_sending(authority, site, centre):
    expired, early = authority.issue_expired(), authority.issue(from_day=2)
    for endpoint, reason in (
        (holding(expired), "expired on"),
        (holding(early), "not valid until"),
        (holding(site, encrypt_to=expired.certificate), "expired on"),
        (holding(site._replace(key=centre.key)), "does not match"),
        (holding(site._replace(key=None)), "holds no private key"),
        (holding(site._replace(certificate=site.key)), "not a certificate"),
        (holding(site._replace(key=authority.folder / "missing")), "cannot read the key"),
        (Endpoint(addresses=(), encrypt_to=centre.certificate), "need a `certificate`"),
    ):
        with pytest.raises(ConfigError, match=reason):
            Signer(endpoint)


def test_expiry_is_announced_thirty_days_ahead(authority, site):
    soon = authority.issue(to_day=29)
    assert expiry_warning(Endpoint(addresses=())) is None
    assert expiry_warning(holding(authority.issue(to_day=31))) is None
    assert f"{soon.certificate} expires on" in expiry_warning(holding(soon))
    assert f"{soon.certificate} expires" in expiry_warning(
        holding(site, encrypt_to=soon.certificate)
    )
    assert "expired on" in expiry_warning(holding(authority.issue_expired()))
