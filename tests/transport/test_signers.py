"""The file of signers, as people type it."""

import pytest

from apel.model.errors import ConfigError
from apel.transport.signers import Signers

DN = "/DC=org/DC=example/CN=apel.example.org"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "dns").write_bytes(text.encode(encoding))
        return Signers(tmp_path / "dns")

    return read


@pytest.mark.parametrize(
    ("line", "sites"),
    [
        (f"{DN}\t=>\tSITE-A", {"site-a"}),
        (f"{DN}=>SITE-A", {"site-a"}),
        (f"{DN}\xa0=> SITE-A;B, ", {"site-a", "b"}),
        (f"{DN} => SITE-A #since May, not => B", {"site-a"}),
        (f'  "{DN}" => "SITE A", Other Site', {"site a", "other site"}),
        (f"{DN.upper()}/ => SITE-A", {"site-a"}),
        (f"{DN} => [SITE-A, \u201cSITE B\u201d]", {"site-a", "site b"}),
        (f"{DN} => SITE-A ; not SITE-B, SITE-C", {"site-a"}),
        (f"{DN} # since May", None),
        (f"{DN}\t#since May", None),
    ],
)
def test_a_line_is_read_as_meant_and_its_binding_holds(read, line, sites):
    assert read(f"\ufeff{DN}\r\n\r\n  # sites\r\n{line}\r\n").current()[DN] == sites


@pytest.mark.parametrize(
    "rest",
    [
        " -> A", " = > A", " > A", " = A", " \u2192 A", " A", "\tA", ": A", ", A", " #=> A",
        " # old => A", " => A => B", " => SITE-A SITE-B", " => # A", "\u200b => A",
        " => A B", " ==> A", " => A ;OLD-SITE", ' => "A, B"', " => A /CN=b",
    ],
)  # fmt: skip
def test_a_binding_with_a_slip_is_refused_rather_than_lost(read, rest):
    with pytest.raises(ConfigError, match="line 2"):
        read(f"{DN}\n{DN}{rest}\n")


@pytest.mark.parametrize(
    "dn",
    [
        "/O=A + B/CN=Robot #1",
        "/O=Two  Spaces/CN=Ann O'Neil, Jr",
        "/CN=host/a.example.org",
        "/OU=Physics > Grid/CN=Ann",
    ],
)
def test_an_odd_dn_stays_whole(read, dn):
    assert read(f"{dn}\n/CN=Robot").current() == {dn: None, "/CN=Robot": None}


def test_dns_that_are_nearly_alike_keep_their_own_sites(read):
    allowed = read("/CN=Ann Lee => A\n/CN=Annlee => B").current()
    assert allowed == {"/CN=Ann Lee": {"a"}, "/CN=Annlee": {"b"}}


def test_either_spelling_of_a_part_with_two_values_is_taken(read):
    allowed = read("/serialNumber=7 + CN=x => A").current()
    assert allowed["/serialNumber=7/CN=x"] == allowed["/serialNumber=7 + CN=x"] == {"a"}


def test_what_may_be_a_slip_is_named(read):
    first, second = read(f"{DN} SITE-A\n/CN=b => Alpha Beta\n/CN=Ann Smith => 'A B'").doubts
    assert "line 1: what follows" in first
    assert "line 2: 'Alpha Beta' is one site" in second


@pytest.mark.parametrize(
    "line", [f"{DN}, {DN}", f"{DN} => a b", f"{DN} => *", f"{DN} => A|B", f"{DN} => A\u200b"]
)
def test_a_line_that_would_let_nobody_report_is_named(read, line):
    assert ["line 1" in doubt for doubt in read(line).doubts] == [True]


def test_another_encoding_is_refused_by_line(read):
    with pytest.raises(ConfigError, match="line 2: the file is not in UTF-8"):
        read(f"{DN}\n/CN=hôte", "latin-1")
