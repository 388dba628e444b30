"""Lay out the files that the packages install. RPMs and DEBs hold the same."""

import gzip
import platform
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

import jinja2
import manpages
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from apel.cli import cli

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NAME = "apel-accounting"  # Debian's `apel` is a library for Emacs
HOME = f"usr/lib/{NAME}"
OLD_COMMANDS = [name for name in PROJECT["scripts"] if name != "apel"]
UNITS = sorted([*ROOT.glob("conf/*.service"), *ROOT.glob("conf/*.timer")])
# Each must be above the last release of the package that it stands for.
REPLACED = {
    **dict.fromkeys(("apel-lib", "apel-parsers", "apel-client", "apel-server"), PROJECT["version"]),
    "apel-ssm": "4.1",
}
_COMPLETIONS = {
    BashComplete: "bash-completion/completions/apel",
    FishComplete: "fish/vendor_completions.d/apel.fish",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ROOT / "packaging/templates"),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


@dataclass(frozen=True, slots=True)
class Release:
    """One build of the project's version, for one minor version of Python."""

    number: int
    python: str
    maintainer: str
    zsh_folder: str


def render(template: str, **values: object) -> str:
    """A file of `templates`, filled in."""
    return _TEMPLATES.get_template(template).render(
        name=NAME,
        home=f"/{HOME}",
        project=PROJECT,
        old_commands=OLD_COMMANDS,
        replaced=REPLACED,
        units=" ".join(each.name for each in UNITS),
        daemons=" ".join(each.name for each in UNITS if "\nRestart=" in each.read_text()),
        **values,
    )


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Make the file, and the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def main_package(tree: Path, release: Release) -> None:
    """Put the files of the package NAME under `tree`."""
    libraries = _environment(tree / HOME, release.python)
    (tree / "usr/bin").mkdir()
    (tree / "usr/bin/apel").symlink_to(f"../lib/{NAME}/bin/apel")
    for unit in UNITS:
        write(tree / "usr/lib/systemd/system" / unit.name, _as_installed(unit))
    write(tree / "etc/logrotate.d/apel", _as_installed(ROOT / "conf/apel.logrotate"))
    share = tree / "usr/share"
    for shell, path in (*_COMPLETIONS.items(), (ZshComplete, f"zsh/{release.zsh_folder}/_apel")):
        write(
            share / path,
            shell.source_template % shell(cli, {}, "apel", "_APEL_COMPLETE").source_vars(),
        )
    for name, page in manpages.pages(PROJECT["version"]).items():
        write(share / f"man/man1/{name}.1.gz", gzip.compress(page.encode(), mtime=0))
    for path in ROOT / "README.md", *ROOT.glob("docs/*.*"):
        write(share / "doc" / NAME / path.relative_to(ROOT), path.read_bytes())
    # Not under doc, which small installations leave out.
    for path in *ROOT.glob("conf/*.cfg"), *ROOT.glob("conf/example-logs/**/*"):
        if path.is_file():
            write(share / NAME / path.relative_to(ROOT), path.read_bytes())
    cron = (ROOT / "conf/apel.cron").read_text()
    write(share / NAME / "conf/apel.cron", cron.replace("/opt/apel/bin", "/usr/bin"))
    write(share / "doc" / NAME / "copyright", _licences(libraries))


def compat_package(tree: Path) -> None:
    """Put the files of the package that replaces APEL's and SSM's under `tree`."""
    for command in OLD_COMMANDS:
        write(tree / "usr/bin" / command, render("old-command", command=command), 0o755)
    write(tree / "usr/lib/tmpfiles.d" / f"{NAME}-compat.conf", "d /run/apel 0755 apel apel -\n")
    write(tree / f"usr/share/doc/{NAME}-compat/copyright", (ROOT / "LICENSE").read_bytes())


def _environment(home: Path, python: str) -> Path:
    """A virtual environment on the platform's Python, which this host need not have."""
    libraries = home / f"lib/python{python}/site-packages"
    install = [
        *("uv", "pip", "install", "--quiet", "--no-deps", "--link-mode=copy"),
        *("--target", str(libraries), "--python-version", python),
        *("--python-platform", f"{platform.machine()}-manylinux_2_34"),  # EL9's glibc
    ]
    pinned = "--require-hashes", "--only-binary=:all:", "-r", ROOT / "packaging/requirements.txt"
    for wanted in pinned, ("--reinstall", ROOT):
        subprocess.run([*install, *wanted], check=True, timeout=1800)
    # These name paths of this host.
    shutil.rmtree(libraries / "bin")
    for path in libraries / ".lock", *libraries.glob("apel-*.dist-info/*.json"):
        path.unlink(missing_ok=True)
    for path in libraries.rglob("*"):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    write(home / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    for command, entry in PROJECT["scripts"].items():
        module, function = entry.split(":")
        write(home / "bin" / command, render("command", module=module, function=function), 0o755)
    (home / "bin/python").symlink_to(f"../../../bin/python{python}")
    return libraries


def _as_installed(path: Path) -> str:
    """A file of conf/, without its first line, which says where to copy it."""
    text = path.read_text().replace("/opt/apel/bin", "/usr/bin")
    return text.partition("\n")[2] if text.startswith("# Copy to") else text


def _licences(libraries: Path) -> str:
    found = sorted(distributions(path=[str(libraries)]), key=lambda each: each.name.lower())
    return "".join(
        f"{'=' * 79}\n{each.name} {each.version}\n{'=' * 79}\n\n{_licence(each)}\n\n"
        for each in sorted(found, key=lambda each: each.name != "apel")
    )


def _licence(library: Distribution) -> str:
    files = library.files or []
    texts = [
        each.read_text()
        for each in files
        if each.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))
        or each.parent.match("*.dist-info/licenses")
    ]
    if not texts and library.metadata["License"] == "Apache-2.0":
        texts = ["Apache-2.0, whose text is given above for apel."]
    if not texts:
        raise LookupError(f"{library.name} brings no licence; find its terms, and add them here")
    if linked := [each.name for each in files if each.parent.name.endswith(".libs")]:
        texts.append("Its makers bundle these, under their own licences:\n" + "\n".join(linked))
    return "\n\n".join(texts)
