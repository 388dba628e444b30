"""Find the batch systems on this host, from their own settings and their usual paths."""

import os
import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Iterable, Iterator
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")  # where the usual paths start

_ASK_S = 15
_SGE_ROOTS = ("opt/*", "var/lib/gridengine", "usr/share/gridengine", "usr/local/*", "gridware/*")
_PBS_HOMES = ("var/spool/pbs", "var/spool/PBS", "var/spool/torque", "var/lib/torque")
_SLURM_FILES = ("etc/slurm/slurm.conf", "etc/slurm-llnl/slurm.conf", "run/slurm/conf/slurm.conf")
_LSF_FILES = ("etc/lsf.conf", "opt/ibm/lsf*/conf/lsf.conf", "usr/share/lsf/conf/lsf.conf")
_BLAH_LOGS = (
    "var/lib/condor-ce/apel/blah-*",
    "var/log/cream/accounting/blahp.log*",
    "var/log/accounting/blahp.log*",
)


class Found(NamedTuple):
    """A source to write into the settings."""

    type: str
    key: str  # "path" or "sacct"
    value: str
    cluster: str = ""


def batch_systems() -> list[Found]:
    """No daemon is asked. A server's name tells its totals from another's at the centre."""
    found = [*_gridengine(), *_htcondor(), *_pbs(), *_slurm(), *_lsf()]
    return [*found, *_blah(), *_arc()] if found else []


def _gridengine() -> Iterator[Found]:
    named = os.environ.get("SGE_ROOT"), os.environ.get("SGE_CELL", "*")
    folders = _usual(f"{root}/*/common" for root in _SGE_ROOTS)
    if named[0]:
        folders = [*map(Path, sorted(glob(f"{escape(named[0])}/{named[1]}/common")))] or folders
    for folder in _distinct(folders):
        master = _text(folder / "act_qmaster").strip()
        if any(folder.glob("accounting*")):
            yield Found("gridengine", "path", f"{escape(str(folder))}/accounting*", _name(master))


def _htcondor() -> Iterator[Found]:
    usual = ROOT / "var/lib/condor/spool/history", ROOT / "var/spool/condor/history"
    history = next(filter(_is_there, [*_condor_path("HISTORY"), *usual]), None)
    if history:
        yield Found("htcondor", "path", f"{escape(str(history))}*", _name())
    else:
        for folder in filter(_is_there, _condor_path("PER_JOB_HISTORY_DIR")):
            yield Found("htcondor", "path", str(folder), _name())


def _condor_path(name: str) -> list[Path]:
    try:
        answer = subprocess.run(
            ["condor_config_val", name],
            stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_ASK_S,
        ).stdout.strip()  # fmt: skip
    except (OSError, subprocess.SubprocessError):
        return []
    return [Path(os.fsdecode(answer))] if answer.startswith(b"/") else []


def _pbs() -> Iterator[Found]:
    values = _assignments(Path(os.environ.get("PBS_CONF_FILE") or ROOT / "etc/pbs.conf"))
    named = os.environ.get("PBS_HOME") or values.get("PBS_HOME")
    for home in _distinct([Path(named)] if named else _usual(_PBS_HOMES)):
        if _is_there(folder := home / "server_priv/accounting"):
            server = values.get("PBS_SERVER") or _text(home / "server_name").strip()
            yield Found("pbs", "path", str(folder), _name(server))


def _slurm() -> Iterator[Found]:
    if program := shutil.which("sacct"):
        named = os.environ.get("SLURM_CONF")
        names = (_assignments(each) for each in ([Path(named)] if named else _usual(_SLURM_FILES)))
        cluster = next(filter(None, (values.get("CLUSTERNAME") for values in names)), "")
        # In full, as cron's PATH is short.
        yield Found("slurm", "sacct", shlex.quote(os.path.abspath(program)), _name(cluster))


def _lsf() -> Iterator[Found]:
    named = os.environ.get("LSF_ENVDIR")
    files = [Path(named, "lsf.conf")] if named else _usual(_LSF_FILES)
    shares = filter(None, (_assignments(file).get("LSB_SHAREDIR") for file in files))
    folders = (Path(each) for share in shares for each in sorted(glob(f"{escape(share)}/*/logdir")))
    for folder in _distinct(folders):
        yield Found("lsf", "path", f"{escape(str(folder))}/lsb.acct*", _name(folder.parent.name))


def _blah() -> Iterator[Found]:
    for pattern in _BLAH_LOGS:
        if _usual([pattern]):
            yield Found("blah", "path", f"{escape(str(ROOT)).rstrip('/')}/{pattern}")


def _arc() -> Iterator[Found]:
    values = _assignments(Path(os.environ.get("ARC_CONFIG") or ROOT / "etc/arc.conf"))
    control = Path(values.get("CONTROLDIR") or ROOT / "var/spool/arc/jobstatus")
    if _is_there(folder := control / "accounting"):
        yield Found("arc", "path", str(folder))


def _usual(patterns: Iterable[str]) -> list[Path]:
    return [ROOT / name for each in patterns for name in sorted(glob(each, root_dir=ROOT))]


def _distinct(folders: Iterable[Path]) -> list[Path]:
    """Packages link one usual place to another."""
    return list({os.path.realpath(each): each.absolute() for each in folders}.values())


def _is_there(path: Path) -> bool:
    """Logs that only root may see count: `apel check` then says what is needed."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _assignments(path: Path) -> dict[str, str]:
    pairs = re.findall(r"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=([^#\n]*)", _text(path))
    return {name.upper(): value.strip().strip("\"'") for name, value in pairs}


def _name(server: str = "") -> str:
    found = re.match(r"[\w.-]+", server)
    return found[0] if found else socket.gethostname()
