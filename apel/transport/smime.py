"""Sign, encrypt and decrypt S/MIME as SSM does. Checking a signature is left to openssl."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from apel.model.errors import BadMessage, ConfigError
from apel.transport.credentials import load_certificate, load_key, load_valid_certificate


class Signature:
    """Signs with a host's certificate and key."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._certificate = load_valid_certificate(certificate)
        self._key = load_key(key, self._certificate)

    def sign(self, part: bytes) -> bytes:
        """The part begins with its own MIME headers. SSM refuses any second certificate."""
        builder = pkcs7.PKCS7SignatureBuilder().set_data(part)
        builder = builder.add_signer(self._certificate, self._key, SHA256())
        return builder.sign(Encoding.SMIME, [pkcs7.PKCS7Options.DetachedSignature])


class Envelope:
    """Encrypts for one recipient."""

    def __init__(self, recipient: Path) -> None:
        self._recipient = load_valid_certificate(recipient)
        if not isinstance(self._recipient.public_key(), rsa.RSAPublicKey):
            raise ConfigError(f"encrypt_to = {recipient}: only an RSA certificate can be used")

    def seal(self, signed: bytes) -> bytes:
        builder = pkcs7.PKCS7EnvelopeBuilder().set_data(signed).add_recipient(self._recipient)
        return builder.encrypt(Encoding.SMIME, [pkcs7.PKCS7Options.Binary])


class Opener:
    """Decrypts what was encrypted for this host."""

    def __init__(self, certificate: Path, key: Path) -> None:
        # An expired certificate still opens what was sent to it.
        self._certificate = load_certificate(certificate)
        self._key = load_key(key, self._certificate)

    def open(self, sealed: bytes) -> bytes:
        if not isinstance(self._key, rsa.RSAPrivateKey):
            raise BadMessage("the message is encrypted, and only an RSA key can decrypt")
        try:
            return pkcs7.pkcs7_decrypt_smime(sealed, self._certificate, self._key, [])
        except (ValueError, TypeError, UnsupportedAlgorithm, x509.AttributeNotFound) as error:
            raise BadMessage(f"the message cannot be decrypted: {error}") from None
