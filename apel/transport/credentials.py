"""Load certificates and keys, and refuse those that cannot work."""

from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from apel.model.errors import ConfigError

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


def load_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read the certificate {path}: {error.strerror}") from None
    except (ValueError, x509.InvalidVersion):
        raise ConfigError(f"{path} is not a certificate in PEM form") from None


def load_valid_certificate(path: Path) -> x509.Certificate:
    """Refuse one that has expired, or is not valid yet."""
    certificate = load_certificate(path)
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    now = datetime.now(UTC)
    if now > end:
        raise ConfigError(f"the certificate {path} expired on {end:%Y-%m-%d}; renew it")
    if now < start:
        raise ConfigError(f"the certificate {path} is not valid until {start:%Y-%m-%d %H:%M} UTC")
    return certificate


def load_key(path: Path, certificate: x509.Certificate) -> Key:
    try:
        key = load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise ConfigError(f"cannot read the key {path}: {error.strerror}") from None
    except TypeError:
        raise ConfigError(f"the key {path} has a password; give one that has none") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"{path} holds no private key in PEM form; check `key`") from None
    if not isinstance(key, Key):
        raise ConfigError(f"the key {path} is neither RSA nor elliptic curve")
    if key.public_key() != certificate.public_key():
        raise ConfigError(f"the key {path} does not match the certificate")
    return key
