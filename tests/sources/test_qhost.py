"""qhost is found from cron, where it is not on PATH."""

import pytest

from apel.sources import qhost

ANSWER = "<qhost><host name='n1'><resourcevalue name='wallmult'>{}</resourcevalue></host></qhost>"


@pytest.mark.parametrize(("arch", "factor"), [("a-first", 2), ("z-last", 3)])
def test_a_root_of_several_architectures_gives_this_hosts(tmp_path, monkeypatch, arch, factor):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SGE_ROOT", raising=False)
    said = {
        "util/arch": arch,
        "bin/a-first/qhost": ANSWER.format(2),
        "bin/z-last/qhost": ANSWER.format(3),
    }
    for name, text in said.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f'#!/bin/sh\necho "{text}"\n')
        (tmp_path / name).chmod(0o755)
    assert qhost.ask("run", f"{tmp_path}/default/common/accounting", 60) == {"n1": (1, factor)}
