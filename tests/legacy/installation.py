"""A folder of APEL's settings files, driven through its seven commands."""

import configparser
import shutil
import time

from click.testing import CliRunner

from apel.cli import cli
from apel.legacy import commands
from apel.messages.read import read
from apel.transport import folders

CE = "ce1:9619/grid"


class Installation:
    def __init__(self, site):
        self.site, self.folder = site, site.folder
        self.outgoing = self.folder / "queue" / "outgoing"
        db = {"url": site.db, "name": "apelclient", "username": "root", "password": ""}
        logs = {"enabled": True, "dir": site.logs, "subdirs": False}
        self.set(
            "parser",
            db=db,
            site_info={"site_name": site.name, "lrms_server": "batch.example.org"},
            batch=logs | {"type": "PBS", "parallel": True, "filename_prefix": "acct"},
            blah=logs | {"filename_prefix": "blahp.log"},
        )
        self.set(
            "client",
            db=db,
            spec_updater={
                "enabled": False,
                "site_name": site.name,
                "lrms_server": "batch.example.org",
                "spec_type": "HEPSPEC",
                "spec_value": 10,
                "manual_spec1": f"{CE},HEPSPEC,10",
            },
            joiner={"enabled": True, "local_jobs": True},
            unloader={"enabled": True, "dir_location": self.outgoing.parent, "interval": "latest"},
            ssm={"enabled": False},
        )
        self.set("db", db=db)

    def path(self, name):
        return self.folder / f"{name}.cfg"

    def set(self, name, **sections):
        """Change keys of a file. None removes one."""
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(self.path(name))
        for title, values in sections.items():
            merged = (dict(parser[title]) if title in parser else {}) | values
            parser[title] = {key: str(value) for key, value in merged.items() if value is not None}
        with self.path(name).open("w") as file:
            parser.write(file)

    def run(self, program, name, *arguments, status=0):
        words = ["-c", self.path(name), *arguments]
        return _invoke(getattr(commands, program), words, status)

    def parse(self, status=0):
        return self.run("apelparser", "parser", status=status)

    def client(self, *arguments, status=0):
        return self.run("apelclient", "client", *arguments, status=status)

    def take_over(self, *arguments, status=0):
        return _invoke(cli, ["import", self.folder, *arguments], status)

    def take_messages(self):
        entries = folders.dirq_entries(self.outgoing) if self.outgoing.exists() else []
        bodies = [entry.read_bytes() for entry in sorted(entries)]
        shutil.rmtree(self.outgoing, ignore_errors=True)
        return bodies

    def take(self, kind):
        """Empty the outgoing queue, and give its records of one type."""
        messages = (read(body, int(time.time())) for body in self.take_messages())
        return [each for message in messages for each in message.records if type(each) is kind]

    def publish(self, kind):
        self.parse()
        self.client()
        return self.take(kind)


def _invoke(command, words, status):
    result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
