"""`apel serve`."""

import logging
import os
import secrets
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import replace

import click

from apel.cli.exits import say
from apel.cli.options import Converted, current_totals, with_settings
from apel.model.errors import ConfigError, Unavailable
from apel.settings import serve
from apel.settings.load import load
from apel.settings.model import Settings

_THREADS = 8
_SHORT_TOKEN = 16
_MOST_HEADER_BYTES = 32_768


@click.command("serve")
@click.option(
    "--listen",
    type=Converted("host:port", serve.address),
    help="Default: that under [serve], or 127.0.0.1:8642. The port 0 is any free one.",
)
@click.option(
    "--prefix",
    type=Converted("path", serve.prefix),
    help="The path under which a proxy passes requests on, such as /accounting.",
)
@with_settings()
def command(settings: Settings, listen: tuple[str, int] | None, prefix: str | None) -> None:
    """Serve a read-only portal, with an API and metrics.

    Every request needs the token. If the settings give none, one is made, and the link that is
    printed signs a browser in.
    """
    from waitress.server import create_server

    from apel.web.app import application

    serving, current = settings.serving, _Current(settings)
    secret = serving.token().strip() if serving.token else secrets.token_urlsafe(24)
    if not secret:
        raise ConfigError("the token under [serve] is empty; make one with `openssl rand -hex 32`")
    if len(secret) < _SHORT_TOKEN:
        say("warning: the token is short enough to guess; make one with `openssl rand -hex 32`")
    with current_totals(settings):  # a database that is not there is said now, and not on each page
        pass
    prefix = serving.prefix if prefix is None else prefix
    logging.getLogger("waitress.queue").disabled = True
    with _listening(*listen or serving.listen) as door:
        server = create_server(
            application(current, secret),
            sockets=[door],
            url_prefix=prefix,
            threads=_THREADS,
            ident="apel",
            max_request_header_size=_MOST_HEADER_BYTES,
            max_request_body_size=1024,
            connection_limit=500,
            channel_timeout=30,
        )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.echo(f"{_address(door)}{prefix}/{'' if serving.token else f'?token={secret}'}")
        say("serving until interrupted" + ("" if serving.token else "; that link signs you in"))
        with suppress(KeyboardInterrupt):
            server.run()


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable(
            f"cannot listen on {host}:{port}: {reason}; choose another with --listen"
        ) from None


def _address(door: socket.socket) -> str:
    host, port = door.getsockname()[:2]
    if not (host.startswith("127.") or host == "::1"):
        say("warning: this is plain HTTP, so the token can be read on the network")
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class _Current:
    """The settings, read again when their file has changed, but with the same database."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = _checked(settings), threading.Lock()
        self._version = self._file_version()

    def __call__(self) -> Settings:
        with self._lock:
            old, version = self._settings, self._file_version()
            if old.path and version != self._version:
                new = replace(load(old.path, ()), db=old.db, db_password=old.db_password)
                self._settings, self._version = _checked(new), version
            return self._settings

    def _file_version(self) -> tuple[int, ...]:
        with suppress(OSError):
            if self._settings.path:
                status = self._settings.path.stat()
                return status.st_ino, status.st_size, status.st_mtime_ns
        return ()


def _checked(settings: Settings) -> Settings:
    from apel.web.access import limit_of

    for viewer in settings.serving.viewers:
        limit_of(viewer)
    return settings
