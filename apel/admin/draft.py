"""Write a first settings file: short, commented, private, and known to load."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apel.admin.discover import Found
from apel.db import submissions
from apel.model.errors import ConfigError
from apel.settings.load import from_sections

_ABOUT = {
    "gridengine": "Hosts' multipliers come from qhost. If there are none, add: qhost = off",
    "htcondor": "Run apel more often than the schedd rotates its history away.",
    "pbs": "If jobs checkpoint, add: charge_requeues = false",
    "slurm": "A first reading starts with last month. For more, add: since = YYYY-MM-DD",
    "lsf": "To scale times by each host's CPU factor, add: scale_host_factor = true",
    "blah": "These lines say who submitted each job.",
    "arc": "ARC's database says who submitted each job. Switch ARC's own publisher off.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Answers:
    """What `apel init` has found out or been told."""

    site: str
    db: str
    sources: Sequence[Found]
    benchmark: Mapping[str, str] = field(default_factory=dict)  # the keys of its section
    send: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Part:
    title: str
    comment: str
    values: Mapping[str, str]
    examples: Mapping[str, str] = field(default_factory=dict)  # for keys that have no value

    @property
    def given(self) -> dict[str, str]:
        return {key: value for key, value in self.values.items() if value}

    def text(self) -> str:
        lines = [f"# {line}" for line in self.comment.splitlines()]
        lines.append(f"[{self.title}]" if self.given else f"# [{self.title}]")
        for key, value in self.given.items():
            if not value.isprintable() or re.search(r"(^|\s)[#;]", value):
                raise ConfigError(
                    f"`{key}` cannot hold a control character, or a # or ; that starts a word"
                )
            lines.append(f"{key} = {value}")
        lines += (
            f"# {key} = {text}" for key, text in self.examples.items() if key not in self.given
        )
        return "\n".join(lines) + "\n"


def draft(answers: Answers, path: Path) -> str:
    """What is not known stays a comment. Raises ConfigError unless the settings would load."""
    parts = [
        _Part("site", "The name that the centre knows.", {"name": answers.site}, {"name": "NAME"}),
        _Part("db", "An SQLite file, or postgresql://USER@HOST/NAME.", {"url": answers.db}),
        *_sources(answers.sources),
        _Part(
            "benchmark:default",
            "What one core is worth: HEPscore23, HEPSPEC or Si2k. Usage with none is not sent.",
            answers.benchmark,
            {"type": "HEPscore23", "value": "SCORE"},
        ),
        _Part(
            "send",
            "Or stomp://..., ams://HOST/PROJECT/TOPIC, or spool:FOLDER.\n"
            "A month is sent whole, and replaces the centre's figure. `first_month = covered`\n"
            "holds back the month in which the logs begin; YYYY-MM, all before that one.",
            answers.send,
            {"to": "stomp+ssl://HOST/queue/NAME", "first_month": "covered"},
        ),
    ]
    head = "# Settings for apel. Relative paths start at this file. Test them with `apel check`.\n"
    text = "\n".join([head, *(part.text() for part in parts)])
    from_sections({part.title: part.given for part in parts if part.given}, path, secrets_of=())
    return text


def _sources(sources: Sequence[Found]) -> list[_Part]:
    parts = []
    seen: Counter[str] = Counter()
    for source in sources:
        name = source.type or "batch"
        seen[name] += 1
        parts.append(
            _Part(
                f"source:{name}{f'-{seen[name]}' if seen[name] > 1 else ''}",
                _ABOUT.get(source.type, "The type is recognised from the content."),
                {"type": source.type, source.key: source.value, "cluster": source.cluster},
                {} if source.type in submissions.TYPES else {"cluster": "THE-BATCH-SERVER"},
            )
        )
    example = _Part("source:batch", "Files, folders or globs of logs.", {}, {"path": "LOGS"})
    return parts or [example]


def save(text: str, path: Path, *, replace: bool) -> None:
    """Only the owner may read it, as it may come to hold a password."""
    path.parent.mkdir(0o750, parents=True, exist_ok=True)
    if not replace:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as new:
            new.write(text.encode())
        return
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as aside:
        save(text, Path(aside, path.name), replace=False)
        os.replace(Path(aside, path.name), path)
