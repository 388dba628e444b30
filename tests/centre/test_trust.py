"""Only a listed site's own, newest word changes a centre."""

import pytest

from apel.model.endpoint import Endpoint
from apel.transport.credentials import load_certificate
from apel.transport.signing import Signer
from tests.paths import RECORDED, WRITTEN
from tests.records import pbs
from tests.servers.pki import Authority
from tests.site import Site
from tests.unloader.model import by_vo

OLD, NEW = ((WRITTEN / f"msg-month-replaced-{n}.msg").read_bytes() for n in (1, 2))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


def trusting(centre, capath, signers):
    (centre.folder / "dns").write_text(signers)
    (centre.folder / "inbox").mkdir()
    centre.configure(
        f"[receive]\nfrom = spool:inbox\ncapath = {capath}\nsigners = dns\ncheck_crls = on"
    )


def deliver(centre, *bodies, status=0):
    for number, body in enumerate(bodies):
        (centre.folder / f"inbox/{number:03}").write_bytes(body)
    centre.run("receive", "--drain", status=status)


def signed(identity, body, revision):
    signer = Signer(Endpoint(addresses=(), certificate=identity.certificate, key=identity.key))
    return signer.wrap("name", body, revision).body


@pytest.mark.slow
def test_messages_that_cannot_be_trusted_change_nothing(site, authority, tmp_path, monkeypatch):
    own, other = authority.issue("own"), authority.issue("other")
    trusting(site, authority.capath, f"{own.dn} => Example-Site\n{other.dn} => OTHER-SITE\n")
    deliver(site, signed(own, NEW, 1))
    with monkeypatch.context() as patch:  # our own sender would not sign with it
        patch.setattr("apel.transport.smime.load_valid_certificate", load_certificate)
        expired = signed(authority.issue_expired("own"), OLD, 2)
    untrusted = {
        "signature": signed(own, OLD, 2).replace(b"Jobs: 10", b"Jobs: 99"),
        "not signed": OLD,
        "expired": expired,
        "revoked": signed(authority.issue_revoked("own"), OLD, 2),
        "issuer": signed(Authority(tmp_path / "foreign", "Other CA").issue("own"), OLD, 2),
        "not listed": signed(authority.issue("stranger"), OLD, 2),
        "may not report": signed(other, OLD, 2),
        "future": signed(own, OLD, 10**17),
    }
    deliver(site, *untrusted.values(), status=3)
    assert site.totals()["jobs"] == 12
    for word, row in zip(untrusted, site.json("rejects"), strict=True):
        assert word in row["reason"]


@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
@pytest.mark.slow
def test_old_messages_change_nothing_in_any_order(site, authority, tmp_path, kind):
    certificate, key, dn = authority.issue()
    trusting(site, authority.capath, dn)
    sender, rounds = Site(tmp_path / "sender"), []
    for number, vo in enumerate(["first", "second", "first", "third"]):
        send = f"certificate = {certificate}\nkey = {key}\nmessages = {kind}"
        sender.publish(f"[rule:all]\nmatch = true\nvo = {vo}", send=send)
        sender.write("log", pbs(number), append=True)
        sender.run("policy", "apply")
        sender.run("run")
        rounds.append(sender.take_messages())
    deliver(site, *rounds[1], *rounds[3])
    for late in 2, 0, 1:
        deliver(site, *rounds[late])
        assert by_vo(site) == by_vo(sender) == {"third": (4, 400, 360, 4000)}
    assert [row["state"] for row in site.json("sync")] == ["agrees"]


@pytest.mark.slow
def test_a_figure_restored_within_one_signing_second_counts(lite, authority, monkeypatch):
    monkeypatch.setattr("apel.transport.openssl.signing_time_ms", lambda *_: 1_780_000_000_000)
    own = authority.issue()
    trusting(lite, authority.capath, own.dn)
    first, corrected, restored = (signed(own, body, None) for body in (OLD, NEW, OLD))
    deliver(lite, first, corrected, first)
    assert lite.totals()["jobs"] == 12
    deliver(lite, restored)
    assert lite.totals()["jobs"] == 10


def test_the_recorded_signed_messages_load(lite):
    folder = RECORDED / "apel/signed"
    both = lite.folder / "ca-and-crl.pem"
    both.write_bytes(b"".join((folder / f"test-ca{end}.pem").read_bytes() for end in ("", ".crl")))
    trusting(lite, both, "/DC=org/DC=example/O=Example Grid/CN=site.example.org")
    deliver(lite, *(path.read_bytes() for path in folder.glob("*.eml")))
    assert lite.by("site") == {"EXAMPLE-SITE": 5}
