"""Get Grid Engine's host multipliers from `qhost -F -xml`, or from its saved output."""

import os
import platform
import shutil
import signal
import subprocess
from pathlib import Path

from apel.model.errors import Unavailable
from apel.parsers.formats.gridengine import multiplier

MAX_BYTES = 256 * 2**20

Multipliers = dict[str, tuple[float, float]]  # by host: CPU, wall


class NoQhost(Unavailable):
    """The program is not on this machine."""


def ask(setting: str, log: str, timeout: float) -> Multipliers:
    """`setting` is "auto" or "run" to run qhost, or else a file."""
    if setting in ("auto", "run"):
        return read(_run(Path(log), timeout))
    try:
        with open(setting, "rb") as file:
            return read(file.read(MAX_BYTES))
    except OSError as error:
        raise Unavailable(f"cannot read {setting}: {error.strerror}") from None


def _run(log: Path, timeout: float) -> bytes:
    environment = dict(os.environ)
    # cron sets neither variable, but the log lies in $SGE_ROOT/$SGE_CELL/common.
    if log.parent.name == "common" and "SGE_ROOT" not in environment:
        cell = log.parent.parent
        environment |= {"SGE_ROOT": str(cell.parent), "SGE_CELL": cell.name}
    root, program = environment.get("SGE_ROOT"), shutil.which("qhost")
    # Where nothing has set Grid Engine up, a qhost on PATH may belong to another installation.
    if root and not (program and "SGE_ROOT" in os.environ):
        program = _installed(Path(root), environment, timeout) or program
    if not program:
        raise NoQhost("qhost is not on PATH")
    return _output([program, "-F", "-xml"], environment, timeout)


def _installed(root: Path, environment: dict[str, str], timeout: float) -> str | None:
    """A shared root has a folder for each architecture, and `util/arch` names this host's."""
    folders = sorted(root.glob("bin/*/"))
    if len(folders) > 1:
        try:
            name = os.fsdecode(_output([str(root / "util/arch")], environment, timeout)).strip()
        except Unavailable:
            machine = platform.machine()
            name = "lx-" + {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
        folders.sort(key=lambda folder: folder.name != name)
    return shutil.which("qhost", path=os.pathsep.join(map(str, folders)))


def _output(command: list[str], environment: dict[str, str], timeout: float) -> bytes:
    try:
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # it is often a script, whose children must die with it
        ) as process:
            try:
                output, complaint = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise Unavailable(f"qhost gave no answer in {timeout:g} s") from None
    except OSError as error:
        raise Unavailable(f"cannot run {command[0]}: {error.strerror}") from None
    if process.returncode:
        said = " ".join(complaint.decode(errors="replace").split())[:300]
        raise Unavailable(f"qhost exited with {process.returncode}: {said}")
    return output


def read(xml: bytes) -> Multipliers:
    """Each host's multipliers in the output of `qhost -F -xml`."""
    from io import BytesIO

    from lxml import etree

    if b"<!ENTITY" in xml:
        raise Unavailable("qhost's XML declares entities, and is refused")
    found: Multipliers = {}
    try:
        # A large cluster's output is hundreds of megabytes as a tree.
        for _, host in etree.iterparse(BytesIO(xml.strip()), tag="{*}host", resolve_entities=False):
            values = {each.get("name"): each.text for each in host.iter("{*}resourcevalue")}
            pair = multiplier(values.get("cputmult")), multiplier(values.get("wallmult"))
            found[host.get("name", "")] = pair
            host.clear()
    except etree.XMLSyntaxError as error:
        raise Unavailable(f"qhost's output is not well-formed XML: {error.msg}") from None
    if not found:
        raise Unavailable("qhost's output lists no host")
    found.pop("global", None)
    return found
