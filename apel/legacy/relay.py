"""Do SSM's work: carry messages between a queue folder and a broker, with no database."""

import logging
import threading
from contextlib import closing
from pathlib import Path

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import BadMessage, Unavailable
from apel.model.text import printable
from apel.transport import connect, folders, spool, ssm
from apel.transport.base import MAX_PARCEL_BYTES, Parcel, Receiver, Sender
from apel.transport.signing import Signer
from apel.transport.verifying import Verifier

_WAIT_S = 0.5
_RETRY_S = 10

log = logging.getLogger(__name__)


def send_folder(folder: Path, endpoint: Endpoint) -> int:
    """Sign and send each message, oldest first, and delete it once the far side has it."""
    signer, count = Signer(endpoint), 0
    with folders.explained(folder):
        folders.make(folder)
    with closing(spool.SpoolReceiver(folder)) as queue, closing(connect.sender(endpoint)) as link:
        while parcel := queue.take(0):
            if len(parcel.body) > MAX_PARCEL_BYTES:
                log.warning("%s is too large, and is moved to `oversized`", printable(parcel.name))
            elif parcel.body.strip():  # an empty one would stop APEL's loader
                link.send(signer.wrap(parcel.name, parcel.body, None))
                count += 1
            queue.acknowledge()
    return count


class Inbound:
    """Checks signatures, and fills the `incoming` and `reject` queues. Bad settings fail here."""

    def __init__(self, endpoint: Endpoint, folder: Path) -> None:
        self._endpoint, self._folder = endpoint, folder
        self._verifier = Verifier(endpoint)
        self._queue = Endpoint(addresses=(Address("ssm", str(folder)),))
        connect.probe(self._queue, sending=True)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with (
                    closing(connect.receiver(self._endpoint)) as link,
                    closing(connect.sender(self._queue)) as incoming,
                ):
                    while not stop.is_set():
                        self._pass_on(link, incoming)
            except Unavailable as error:
                log.warning("%s; trying again in %d s", printable(str(error)), _RETRY_S)
                stop.wait(_RETRY_S)

    def _pass_on(self, link: Receiver, incoming: Sender) -> None:
        if not (parcel := link.take(_WAIT_S)):
            return
        try:
            opened = self._verifier.unwrap(parcel)
            if opened.sites is not None:
                raise BadMessage(
                    f"{opened.signer!r} is limited to some sites, which only `apel receive` checks"
                )
            incoming.send(Parcel(parcel.name, opened.body, signer=opened.signer))
        except BadMessage as error:
            ssm.reject(self._folder, parcel, str(error))
            log.warning("%s", printable(f"{parcel.name[:200]} is rejected: {error}"))
        link.acknowledge()
