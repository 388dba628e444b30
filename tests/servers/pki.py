"""A certificate authority that lasts as long as a test."""

import itertools
import subprocess
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from shutil import which
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tests.servers.base import need


class Identity(NamedTuple):
    certificate: Path
    key: Path
    dn: str


class Authority:
    """`capath` is a hashed folder with the CA and its CRL; `cafile` is the CA alone."""

    def __init__(self, folder, name="Test CA", issuer=None):
        need(which("openssl"), "openssl")
        self.folder = Path(folder)
        self.capath = self.folder / "certificates"
        self.capath.mkdir(parents=True)
        self.cafile = self.capath / "ca.pem"
        self.serials = itertools.count(1)
        self.revoked = []
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = distinguished(name)
        issuer = issuer or self
        builder = issuer.builder(self.name, self.key, -1000, 1000)
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = builder.add_extension(usage, critical=True)
        self.cafile.write_bytes(builder.sign(issuer.key, SHA256()).public_bytes(Encoding.PEM))
        self.publish_crl()
        subprocess.run(["openssl", "rehash", self.capath], check=True, timeout=30)

    def builder(self, subject, key, from_day, to_day):
        identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self.name)
            .public_key(key.public_key())
            .serial_number(next(self.serials))
            .not_valid_before(day(from_day))
            .not_valid_after(day(to_day))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(identifier, critical=False)
        )

    def issue(self, name="site.example.org", *, from_day=-1, to_day=365, key=None, subject=None):
        """Return a host certificate that is also good for a server on loopback."""
        key = key or rsa.generate_private_key(65537, 2048)
        hosts = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        certificate = (
            self.builder(subject or distinguished(name), key, from_day, to_day)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .sign(self.key, SHA256())
        )
        path = self.folder / f"{certificate.serial_number}.pem"
        path.write_bytes(certificate.public_bytes(Encoding.PEM))
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        path.with_suffix(".key").write_bytes(secret)
        return Identity(path, path.with_suffix(".key"), f"/DC=org/DC=example/CN={name}")

    def issue_expired(self, name="expired.example.org"):
        return self.issue(name, from_day=-30, to_day=-1)

    def issue_revoked(self, name="revoked.example.org"):
        return self.revoke(self.issue(name))

    def revoke(self, identity):
        self.revoked.append(int(identity.certificate.stem))
        self.publish_crl()
        return identity

    def publish_crl(self, from_day=-1, to_day=30):
        builder = x509.CertificateRevocationListBuilder().issuer_name(self.name)
        builder = builder.last_update(day(from_day)).next_update(day(to_day))
        for serial in self.revoked:
            entry = x509.RevokedCertificateBuilder().serial_number(serial).revocation_date(day(-1))
            builder = builder.add_revoked_certificate(entry.build())
        crl = builder.sign(self.key, SHA256())
        (self.capath / "ca.crl").write_bytes(crl.public_bytes(Encoding.PEM))


def day(offset):
    return datetime.now(UTC) + timedelta(days=offset)


def distinguished(name):
    domain = [x509.NameAttribute(NameOID.DOMAIN_COMPONENT, part) for part in ("org", "example")]
    return x509.Name([*domain, x509.NameAttribute(NameOID.COMMON_NAME, name)])
