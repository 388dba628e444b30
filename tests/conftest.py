"""Fixtures and settings for every test."""

import gc
import itertools
import os
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from apel.db import connect, migrate
from tests.paths import ROOT
from tests.servers.postgres import Postgres
from tests.site import Site

pytest_plugins = ["tests.servers.brokers"]
collect_ignore = ["live"]  # bin/test-live runs these

# A test is slow if one of these is the name of its fixture or the value of its parameter.
SERVERS = {"postgres", "postgresql", "activemq", "rabbitmq", "mariadb", "browser", "pgbouncer"}
# Their subject is a database that is empty, or is being made.
NO_TEMPLATE = ROOT / "tests/admin", ROOT / "tests/db/test_schema.py"

gc.set_threshold(100_000, 20, 20)  # as the command does

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "no_template: databases start empty, and are migrated")


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if SERVERS & {*item.fixturenames, *(each for each in values if isinstance(each, str))}:
            item.add_marker("slow")
        if any(map(item.path.is_relative_to, NO_TEMPLATE)):
            item.add_marker("no_template")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _unfrozen():
    """A command freezes the collector's objects for the rest of its process, which is ours."""
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def _upgrade_from_template(tmp_path_factory):
    """`migrate.upgrade`, but a new SQLite file starts as a copy of one that was migrated."""
    upgrade = migrate.upgrade

    @cache
    def template():
        path = tmp_path_factory.mktemp("template") / "apel.db"
        with connect.opened(connect.database_url(str(path))) as engine:
            upgrade(engine)
        return path.read_bytes()

    def from_template(engine, *arguments, **options):
        if (path := connect.sqlite_path(engine)) and not os.path.lexists(path):
            content = template()
            with suppress(OSError), open(path, "xb") as file:  # `upgrade` says what is wrong
                os.fchmod(file.fileno(), 0o640)
                file.write(content)
        return upgrade(engine, *arguments, **options)

    return from_template


@pytest.fixture(autouse=True)
def _sqlite_template(request, _upgrade_from_template):
    """The copy is made only when a command would create the file, so there is none before."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("no_template"):
            patch.setattr(migrate, "upgrade", _upgrade_from_template)
        yield


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def new_site(request, tmp_path):
    """Makes sites and centres. A test that uses it runs on both databases.

    A PostgreSQL database has its tables from the start, unless the test is marked `no_template`.
    """
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    migrated = not request.node.get_closest_marker("no_template")
    numbers = itertools.count()

    def make(name="SITE-A"):
        url = server and server.new_database(migrated=migrated)
        return Site(tmp_path / f"site{next(numbers)}", url, name)

    return make


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def lite(tmp_path):
    """A site on SQLite, for what the kind of database has no bearing on."""
    return Site(tmp_path / "lite")
