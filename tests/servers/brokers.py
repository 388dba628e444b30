"""Throwaway STOMP brokers. Each has a plain port, and a TLS port that wants a certificate."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.servers.base import free_port, need, wait_for
from tests.servers.pki import Authority


class Broker:
    """`authority` issues the certificates that `tls_port` accepts."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="apel-broker-"))
        self.port, self.tls_port = free_port(), free_port()
        self.authority = Authority(self.folder / "pki")
        self.identity = self.authority.issue("broker.example.org")
        self.process = None
        try:
            self.configure()
            self.start()
        except BaseException:
            self.close()
            raise

    def start(self):
        with (self.folder / "out").open("ab") as out:
            # A process group of its own, so that a signal reaches the broker behind a wrapper.
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=self.folder, process_group=0,
                stdin=subprocess.DEVNULL, stdout=out, stderr=out,
            )  # fmt: skip
        wait_for(self.answers, type(self).__name__, 120)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "out").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as link:
            link.sendall(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0")
            return link.recv(100).startswith(b"CONNECTED") and listens(self.tls_port)
        return False

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(30)
            wait_for(lambda: not listens(self.port), "the broker to go")

    @contextmanager
    def frozen(self):
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ActiveMQ(Broker):
    """It accepts any login."""

    PASSWORD = "guest"

    HOME = Path("/usr/share/activemq")

    def __init__(self):
        need((self.HOME / "bin/activemq.jar").exists() and shutil.which("keytool"), "activemq")
        super().__init__()

    def configure(self):
        keys, trusted = self.folder / "keys.p12", self.folder / "trusted.p12"
        for command in (
            ["openssl", "pkcs12", "-export", "-in", self.identity.certificate,
             "-inkey", self.identity.key, "-out", keys, "-passout", "pass:testing"],
            ["keytool", "-J-XX:TieredStopAtLevel=1", "-importcert", "-noprompt",
             "-file", self.authority.cafile, "-keystore", trusted, "-storepass", "testing"],
        ):  # fmt: skip
            subprocess.run(command, check=True, capture_output=True, timeout=60)
        properties = {
            "activemq.home": self.HOME,
            "activemq.base": self.folder,
            "activemq.conf": self.folder,
            "activemq.data": self.folder / "data",
            "javax.net.ssl.keyStore": keys,
            "javax.net.ssl.keyStorePassword": "testing",
            "javax.net.ssl.trustStore": trusted,
            "javax.net.ssl.trustStorePassword": "testing",
        }
        plain = f"stomp://127.0.0.1:{self.port}"
        tls = f"stomp+ssl://127.0.0.1:{self.tls_port}?needClientAuth=true"
        self.environment = None
        self.command = [
            "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
            *(f"-D{name}={value}" for name, value in properties.items()),
            "-jar", self.HOME / "bin/activemq.jar", "start",
            f"broker:({plain},{tls})?useJmx=false&persistent=true&dataDirectory={self.folder}/data",
        ]  # fmt: skip


class RabbitMQ(Broker):
    """It accepts guest with PASSWORD, or no login."""

    PASSWORD = r"a\nb\x:c"

    PROGRAM = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")

    def __init__(self):
        need(self.PROGRAM.exists(), "rabbitmq-server")
        # Left to itself, RabbitMQ starts a port mapper that outlives it.
        self.mapper_port = str(free_port())
        self.mapper = subprocess.Popen(["epmd", "-address", "127.0.0.1", "-port", self.mapper_port])
        super().__init__()

    def configure(self):
        settings = {
            "listeners.tcp": "none",
            "distribution.listener.interface": "127.0.0.1",
            "stomp.listeners.tcp.1": f"127.0.0.1:{self.port}",
            "stomp.listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "stomp.default_user": "guest",
            "stomp.default_pass": self.PASSWORD,
            "default_pass": self.PASSWORD,
            "ssl_options.cacertfile": self.authority.cafile,
            "ssl_options.certfile": self.identity.certificate,
            "ssl_options.keyfile": self.identity.key,
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "true",
        }
        lines = (f"{name} = {value}\n" for name, value in settings.items())
        (self.folder / "rabbitmq.conf").write_text("".join(lines))
        (self.folder / "enabled_plugins").write_text("[rabbitmq_stomp].\n")
        (self.folder / "env.conf").touch()
        self.command = [self.PROGRAM]
        self.environment = os.environ | {
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": self.mapper_port,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": f"{self.folder}/env.conf",
            "RABBITMQ_CONFIG_FILE": f"{self.folder}/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{self.folder}/enabled_plugins",
            "RABBITMQ_PID_FILE": f"{self.folder}/pid",
            "RABBITMQ_MNESIA_BASE": f"{self.folder}/data",
            "RABBITMQ_LOG_BASE": f"{self.folder}/log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
            ),
        }

    def close(self):
        try:
            super().close()
        finally:
            self.mapper.kill()
            self.mapper.wait(30)


@pytest.fixture(scope="session")
def activemq():
    broker = ActiveMQ()
    yield broker
    broker.close()


@pytest.fixture(scope="session")
def rabbitmq():
    broker = RabbitMQ()
    yield broker
    broker.close()
