"""Wrap the files of `payload` as RPMs and DEBs."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import payload
from payload import NAME, ROOT, Release, render

DEB_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
TOOLS = {"deb": "dpkg-deb", "rpm": "rpmbuild"}


@click.command(context_settings={"show_default": True})
@click.option("--only", type=click.Choice(list(TOOLS)), help="Build one kind, not both.")
@click.option("--deb-python", default="3.11", help="Debian 12: 3.11; 13: 3.13. Ubuntu 24.04: 3.12.")
@click.option("--rpm-python", default="3.12", help="EL9 has 3.11 from 9.2, and 3.12 from 9.4.")
@click.option("--release", type=click.IntRange(1), default=1, help="Raise it with new pins.")
@click.option("--maintainer", default="apel <root@localhost>", help="Whom the packages name.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=ROOT / "dist")
def main(
    only: str | None, deb_python: str, rpm_python: str, release: int, maintainer: str, out: Path
) -> None:
    """Build the packages for this host's architecture, and print their paths."""
    kinds = [only] if only else list(TOOLS)
    if missing := [TOOLS[kind] for kind in kinds if not shutil.which(TOOLS[kind])]:
        raise click.ClickException(f"install {missing[0]}, or leave its kind out with --only")
    os.umask(0o022)
    out.mkdir(parents=True, exist_ok=True)
    for kind in kinds:
        python, zsh_folder, wrap = {
            "deb": (deb_python, "vendor-completions", _debs),
            "rpm": (rpm_python, "site-functions", _rpms),
        }[kind]
        wanted = Release(
            number=release, python=python, maintainer=maintainer, zsh_folder=zsh_folder
        )
        with TemporaryDirectory(prefix="apel-build-") as name:
            folder = Path(name)
            try:
                payload.main_package(folder / NAME, wanted)
                payload.compat_package(folder / f"{NAME}-compat")
                wrap(folder, wanted)
            except subprocess.CalledProcessError as error:
                raise click.ClickException(f"{error.cmd[0]} failed; see above") from None
            for package in sorted(folder.rglob(f"{NAME}*.{kind}")):
                click.echo(shutil.copy(package, out))


def _debs(folder: Path, release: Release) -> None:
    scripts = {"": ("preinst", "postinst", "prerm"), "-compat": ("postinst",)}
    for ending, names in scripts.items():
        tree = folder / f"{NAME}{ending}"
        size_kib = sum(each.lstat().st_size for each in tree.rglob("*")) // 1024
        settings = [f"/{e.relative_to(tree)}\n" for e in tree.glob("etc/**/*") if e.is_file()]
        control = render(
            f"control{ending}",
            release=release,
            architecture=DEB_ARCHITECTURES[platform.machine()],
            size_kib=size_kib,
        )
        payload.write(tree / "DEBIAN/control", control)
        if settings:
            payload.write(tree / "DEBIAN/conffiles", "".join(settings))
        for name in names:
            payload.write(tree / "DEBIAN" / name, render(name + ending), 0o755)
        words = "dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build"
        subprocess.run([*words, tree, folder], check=True, stdout=subprocess.DEVNULL, timeout=1800)


def _rpms(folder: Path, release: Release) -> None:
    spec = folder / f"{NAME}.spec"
    spec.write_text(render("rpm.spec", release=release, staged=folder))
    words = "rpmbuild", "--quiet", "-bb", "--define", f"_topdir {folder}/rpm"
    subprocess.run([*words, spec], check=True, timeout=1800)


if __name__ == "__main__":
    main(prog_name="packaging/build")
