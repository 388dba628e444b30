"""The digests by which stored values are found again. None of them guards a secret."""

# In FIPS mode, Red Hat's hashlib.blake2b is OpenSSL's, which is switched off. This is Python's own.
from _blake2 import blake2b


def digest(data: bytes, size: int = 16) -> bytes:
    """Databases hold these, so never change how they are made."""
    return blake2b(data, digest_size=size, usedforsecurity=False).digest()
