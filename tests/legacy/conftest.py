"""Fixtures for the tests of switching."""

import pytest

from tests.legacy.installation import Installation
from tests.servers.mariadb import MariaDB


@pytest.fixture(scope="session")
def mariadb():
    server = MariaDB()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def _alone(monkeypatch):
    """The commands run in this process, and must not ask this machine's Grid Engine."""
    monkeypatch.setattr("apel.legacy.commands.prepare_process", lambda: None)
    monkeypatch.setattr("apel.sources.qhost.ask", lambda *_: {})


@pytest.fixture
def old(lite):
    return Installation(lite)
