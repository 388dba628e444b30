"""The socket under stomp.py's protocol: TLS, deadlines and heart-beats.

stomp.py's own cannot read a hashed CA folder, has no deadline on writes, gives no reason when
it cannot connect, and spins when a TLS peer hangs up.
"""

import selectors
import socket
import ssl
import threading
import time
from contextlib import suppress

from stomp.transport import BaseTransport

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import Unavailable
from apel.transport.stomp_frames import Frames

_PORTS = {"stomp": 61613, "stomp+ssl": 61614}
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_TICK_S = 0.2
_MISSED_BEATS = 3


class StompSocket(BaseTransport):  # type: ignore[misc]
    """stomp.py calls `receive` and `cleanup` from its own thread."""

    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        super().__init__(auto_decode=False)
        self.vhost = endpoint.vhost
        self.current_host_and_port = address.host, address.port or _PORTS[address.scheme]
        self.failure = ""
        self._timeout_s = endpoint.timeout
        self._tls = _tls_context(endpoint) if address.scheme == "stomp+ssl" else None
        self._calling = threading.Lock()  # a TLS socket takes one call at a time
        self._writing = threading.Lock()  # held for a whole frame
        self._frames = Frames(self._read)
        self._beat_s = self._patience_s = 0.0
        self._sent_at = self._heard_at = time.monotonic()

    def attempt_connection(self) -> None:
        link = socket.create_connection(self.current_host_and_port, self._timeout_s)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            link = self._tls.wrap_socket(link, server_hostname=self.current_host_and_port[0])
        link.setblocking(False)
        self._socket = link

    def keep_alive(self, send_s: float, expect_s: float) -> None:
        """Start the agreed heart-beats; 0 means none. Ours go twice as often, so none is late."""
        self._beat_s = send_s / 2
        self._patience_s = expect_s * _MISSED_BEATS

    def send(self, encoded_frame: bytes) -> None:
        with self._writing:
            self._write(encoded_frame)

    def _write(self, frame: bytes) -> None:
        deadline = time.monotonic() + self._timeout_s
        rest = memoryview(frame)
        while rest:
            try:
                with self._calling:
                    rest = rest[self._socket.send(rest) :]
            except _NOT_READY:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"no answer in {self._timeout_s:g} s") from None
                self._wait(selectors.EVENT_WRITE)
        self._sent_at = time.monotonic()

    def receive(self) -> bytes:
        """Return a whole frame, or nothing once the connection has ended."""
        try:
            return self._frames.next()
        except OSError as error:
            self.failure = str(error)
            return b""

    def is_receiving(self) -> bool:
        """Whether a frame has begun to arrive, and has not stalled."""
        return self._frames.under_way and time.monotonic() - self._heard_at < self._timeout_s

    def _read(self) -> bytes:
        while self.running:
            self._beat()
            try:
                with self._calling:
                    piece = self._socket.recv(65536)
                    # ActiveMQ holds a small frame back until the last is acknowledged: 40 ms.
                    if hasattr(socket, "TCP_QUICKACK"):
                        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            except _NOT_READY:
                if 0 < self._patience_s < time.monotonic() - self._heard_at:
                    raise TimeoutError(f"no heart-beat in {self._patience_s:g} s") from None
                self._wait(selectors.EVENT_READ)
            else:
                if not piece:
                    break
                self._heard_at = time.monotonic()
                return piece
        raise ConnectionError("the broker closed the connection")

    def _beat(self) -> None:
        due = 0 < self._beat_s < time.monotonic() - self._sent_at
        if due and self._writing.acquire(blocking=False):
            try:
                self._write(b"\n")
            finally:
                self._writing.release()

    def _wait(self, event: int) -> None:
        # A ValueError means that the other thread has just closed the socket.
        with selectors.PollSelector() as selector, suppress(ValueError):
            selector.register(self._socket, event)
            selector.select(_TICK_S)

    def disconnect_socket(self) -> None:
        self.running = False
        with self._calling, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def cleanup(self) -> None:
        with self._calling:
            self._socket.close()


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if endpoint.capath is None:
            context.load_default_certs()
        elif endpoint.capath.is_dir():
            context.load_verify_locations(capath=endpoint.capath)
        else:
            context.load_verify_locations(cafile=endpoint.capath)
    except OSError as error:
        raise Unavailable(f"cannot read the CAs in {endpoint.capath}: {error}") from None
    if endpoint.check_crls:
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if endpoint.certificate:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(endpoint.certificate, endpoint.key, password="")
        except OSError as error:
            raise Unavailable(f"cannot use {endpoint.certificate} and its key: {error}") from None
    return context
