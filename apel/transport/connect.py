"""Open the transport that an endpoint names. A sender uses one address, a receiver all."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import ConfigError, Unavailable
from apel.transport import folders, spool, ssm
from apel.transport.base import Parcel, Receiver, Sender
from apel.transport.gatherer import Gatherer

T = TypeVar("T")


def sender(endpoint: Endpoint) -> Sender:
    """Connect to the first address that answers."""
    return _FailOver(endpoint)


def receiver(endpoint: Endpoint) -> Gatherer:
    """Connect to every address that answers."""
    return Gatherer(_addresses(endpoint), lambda address: _receiver(endpoint, address))


def probe(endpoint: Endpoint, sending: bool) -> None:
    """Raise Unavailable unless an address can be used. Nothing is created, sent or taken."""
    _first(_addresses(endpoint), lambda address: _probe(endpoint, address, sending))


class _FailOver:
    """Stays with one address until it fails, then gives the same parcel to the next."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._untried = _addresses(endpoint)
        self._link: Sender | None = None
        self._connect()

    def _connect(self, *failures: str) -> Sender:
        try:
            self._link = _first(self._untried, lambda to: _sender(self._endpoint, to), *failures)
        except Unavailable:
            self._untried = _addresses(self._endpoint)
            raise
        return self._link

    def send(self, parcel: Parcel) -> None:
        link = self._link or self._connect()
        while True:
            try:
                return link.send(parcel)
            except Unavailable as error:
                self.close()
                link = self._connect(str(error))

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None


def _addresses(endpoint: Endpoint) -> Iterator[Address]:
    if not endpoint.addresses:
        raise ConfigError("no address is set; give a broker or a folder")
    return iter(endpoint.addresses)


def _first(addresses: Iterator[Address], attempt: Callable[[Address], T], *earlier: str) -> T:
    failures = list(earlier)
    for address in addresses:
        try:
            return attempt(address)
        except Unavailable as error:
            failures.append(str(error))
    raise Unavailable("; ".join(failures))


def _sender(endpoint: Endpoint, address: Address) -> Sender:
    match address.scheme:
        case "stomp" | "stomp+ssl":
            from apel.transport.broker import StompSender

            return StompSender(endpoint, address)
        case "ams":
            from apel.transport.ams import AmsSender

            return AmsSender(endpoint, address)
        case "spool":
            return spool.PlainSender(Path(address.path))
        case "dirq":
            return spool.DirqSender(Path(address.path))
        case "ssm":
            return ssm.IncomingSender(Path(address.path))


def _receiver(endpoint: Endpoint, address: Address) -> Receiver:
    match address.scheme:
        case "stomp" | "stomp+ssl":
            from apel.transport.broker import StompReceiver

            return StompReceiver(endpoint, address)
        case "ams":
            from apel.transport.ams import AmsReceiver

            return AmsReceiver(endpoint, address)
        case "spool" | "dirq":
            return spool.SpoolReceiver(Path(address.path))
        case "ssm":
            return ssm.IncomingReceiver(Path(address.path))


def _probe(endpoint: Endpoint, address: Address, sending: bool) -> None:
    if address.scheme == "ams":
        from apel.transport import ams

        ams.probe(endpoint, address, sending)
    elif address.scheme in ("stomp", "stomp+ssl"):
        # A sender only logs in. A subscription would be handed a message.
        with closing(_sender(endpoint, address)):
            return
    else:
        folder = Path(address.path, ssm.INCOMING if address.scheme == "ssm" else "")
        folders.check_usable(folder, may_create=sending)
