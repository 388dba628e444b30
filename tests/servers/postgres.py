"""A throwaway PostgreSQL."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from functools import cached_property
from pathlib import Path

import psycopg2

from apel.db import connect, migrate
from tests.servers.base import free_port, need


class Postgres:
    def __init__(self, durable=False):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = need(found[-1] if found else shutil.which("initdb"), "postgresql")
        self.programs = Path(initdb).parent
        self.folder = Path(tempfile.mkdtemp(prefix="apel-postgres-"))
        self.port = free_port()
        self.durable = durable
        self.numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-U", "apel", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.folder / "data", *arguments],
            user=self.user, cwd=self.folder, check=True, capture_output=True, timeout=120,
        )  # fmt: skip

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        if not self.durable:
            options += " -F -c autovacuum=off"  # which would visit every test's database
        self.run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        self.run("pg_ctl", "-w", "-m", "immediate", "stop")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, name, user="apel"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{name}"

    @cached_property
    def template(self):
        """The name of a database that has apel's tables and nothing in them."""
        url = self.new_database()
        with connect.opened(connect.database_url(url)) as engine:
            migrate.upgrade(engine)
        return url.rpartition("/")[2]

    def new_database(self, migrated=False):
        template = self.template if migrated else "template1"
        name = f"test{next(self.numbers)}"
        with closing(psycopg2.connect(self.url("postgres"))) as conn:
            conn.autocommit = True
            conn.cursor().execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)
