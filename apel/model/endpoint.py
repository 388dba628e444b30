"""The settings of one end of a link between a site and a centre."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Scheme = Literal["stomp", "stomp+ssl", "ams", "spool", "dirq", "ssm"]


@dataclass(frozen=True, slots=True)
class Address:
    """`path` is a STOMP destination, /PROJECT/TOPIC for AMS, or a folder."""

    scheme: Scheme
    path: str
    host: str = ""
    port: int | None = None

    def __str__(self) -> str:
        if not self.host:
            return f"{self.scheme}:{self.path}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{f':{self.port}' if self.port else ''}{self.path}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """The transport keys of [send] or [receive]."""

    addresses: tuple[Address, ...]  # several are brokers to fail over between
    login: str = ""
    password: str = field(default="", repr=False)
    vhost: str = "/"
    token: str = field(default="", repr=False)
    auth_port: int = 8443  # where AMS gives a token for a certificate
    timeout: float = 30
    certificate: Path | None = None  # signs, decrypts, and identifies this host in TLS
    key: Path | None = None
    capath: Path | None = None  # a hashed CA folder, or one file of CAs
    encrypt_to: Path | None = None
    signers: Path | None = None
    check_crls: bool = False
    allow_unsigned: bool = False
