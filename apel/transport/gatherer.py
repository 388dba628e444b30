"""Receive from several addresses at once, as a sender may have failed over to any of them."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from apel.model.endpoint import Address
from apel.model.errors import Unavailable
from apel.transport.base import Parcel, Receiver

RETRY_S = 60.0
_TURN_S = 0.25

_log = logging.getLogger(__name__)


class Gatherer:
    """An address that fails is tried again later. Unavailable is raised once all have failed."""

    def __init__(
        self, addresses: Iterable[Address], connect: Callable[[Address], Receiver]
    ) -> None:
        self._connect = connect
        self._links: dict[Address, Receiver] = {}  # in the order of their turns
        self._down = dict.fromkeys(addresses, "")  # each with its reason
        self._holder: Address | None = None
        try:
            self._reconnect()
        except BaseException:
            self.close()
            raise

    @property
    def unasked(self) -> list[str]:
        """Why each address that is down could not be asked."""
        return list(self._down.values())

    def _reconnect(self) -> None:
        for address in list(self._down):
            try:
                self._links[address] = self._connect(address)
                del self._down[address]
            except Unavailable as error:
                self._down[address] = str(error)
        self._report()

    def _report(self) -> None:
        self._retry_at = time.monotonic() + RETRY_S
        reasons = "; ".join(self._down.values())
        if not self._links:
            raise Unavailable(reasons) from None
        if reasons:
            _log.warning("%s; messages may be waiting there", reasons)

    @contextmanager
    def _using(self, address: Address) -> Iterator[Receiver]:
        try:
            yield self._links[address]
        except Unavailable as error:
            self._links.pop(address).close()
            self._down[address] = str(error)
            self._holder = None
            self._report()

    def take(self, wait_s: float) -> Parcel | None:
        if not self._links or (self._down and time.monotonic() >= self._retry_at):
            self._reconnect()
        deadline = time.monotonic() + wait_s
        turn_s = 0.0  # nobody is waited for while another has a parcel ready
        while True:
            for address in [self._holder] if self._holder else list(self._links):
                with self._using(address) as link:
                    if parcel := link.take(turn_s):
                        self._holder = address
                        self._links[address] = self._links.pop(address)
                        return parcel
            if (left_s := deadline - time.monotonic()) <= 0:
                return None
            turn_s = left_s if len(self._links) == 1 else min(_TURN_S, left_s)

    def take_another(self) -> Parcel | None:
        return self._links[self._holder].take_another() if self._holder else None

    def acknowledge(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            with self._using(holder) as link:
                link.acknowledge()

    def close(self) -> None:
        self._holder = None
        while self._links:
            self._links.popitem()[1].close()
