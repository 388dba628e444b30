"""A site or a centre in a folder, driven through the `apel` command."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager

from click.testing import CliRunner
from sqlalchemy import text

from apel.cli import cli
from apel.db import connect
from tests.paths import ROOT

BENCHMARK = "[benchmark:default]\ntype = HEPscore23\nvalue = 10\n"
SUMS = ("jobs", "wall_s", "cpu_s", "core_s")


def _age(path, seconds):
    past = path.stat().st_mtime - seconds
    os.utime(path, (past, past))


class Site:
    def __init__(self, folder, url=None, name="SITE-A"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.name = folder, name
        self.db = url or str(folder / "apel.db")
        self.config = folder / "apel.cfg"
        self.logs = folder / "logs"
        self.spool = folder / "spool"
        self.logs.mkdir(exist_ok=True)
        self.configure()

    def configure(self, *sections):
        """Replace all settings but the site's name and the database."""
        head = f"[site]\nname = {self.name}\n[db]\nurl = {self.db}\n"
        self.config.write_text("\n".join([head, *map(textwrap.dedent, sections)]))

    def publish(self, *sections, source="", send="", benchmark=BENCHMARK):
        """Settings that read the `logs` folder and send to the `spool` folder."""
        qhost = "" if re.search(r"type = (?!gridengine)", source) else "qhost = off\n"
        source = f"[source:batch]\npath = logs\n{qhost}{source}"
        self.configure(source, benchmark, f"[send]\nto = spool:spool\n{send}", *sections)

    def write(self, name, content, *, append=False, aged=True):
        """Put a log into `logs`. An aged one counts as finished."""
        path = self.logs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if append else "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        if aged:
            _age(path, 86_400)
        return path

    def copy(self, *samples):
        return [self.write(sample.name, sample.read_bytes()) for sample in samples]

    def run(self, *arguments, status=0, input=None):
        """Run a command in this process. `status=None` accepts any."""
        words = [*map(str, arguments), "-c", str(self.config)]
        result = CliRunner().invoke(cli, words, input=input, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--format", "json", status=status).stdout)

    def start(self, *arguments, **options):
        """Run a command as a process of its own."""
        words = [sys.executable, "-m", "apel", *map(str, arguments), "-c", self.config]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen(words, cwd=ROOT, **options)

    def totals(self, names=SUMS):
        rows = self.json("report", "--by", "site")
        return {name: sum(row[name] or 0 for row in rows) for name in names}

    def by(self, key, figure="jobs"):
        return {row[key]: row[figure] for row in self.json("report", "--by", key)}

    def jobs(self, *arguments):
        return {row["job"]: row for row in self.json("jobs", *arguments)}

    def take_messages(self):
        """Empty the spool, and give its messages in order."""
        bodies = [path.read_bytes() for path in sorted(self.spool.glob("*")) if path.is_file()]
        shutil.rmtree(self.spool, ignore_errors=True)
        return bodies

    def receive(self, *bodies, status=0):
        """Load messages as a centre, from a spool folder."""
        inbox = self.folder / "inbox"
        inbox.mkdir(exist_ok=True)
        for number, body in enumerate(bodies):
            path = inbox / f"{number:06}"
            path.write_bytes(body.encode() if isinstance(body, str) else body)
            _age(path, 1)  # or the receiver waits for it to settle
        origin = "--from", f"spool:{inbox}", "--allow-unsigned"
        return self.json("receive", "--drain", *origin, status=status)

    @contextmanager
    def connection(self):
        with connect.opened(connect.database_url(self.db)) as engine, engine.begin() as conn:
            yield conn

    def sql(self, statement):
        with self.connection() as conn:
            result = conn.execute(text(statement))
            return result.all() if result.returns_rows else None
