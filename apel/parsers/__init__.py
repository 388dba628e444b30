"""Records in, events out. What is named here is offered to other programs."""

from typing import TYPE_CHECKING, Any

from apel.model.errors import BadRecord
from apel.model.events import Event, Identity, Node
from apel.parsers.base import Parser

if TYPE_CHECKING:
    from apel.legacy.parsers import (
        BlahParser,
        HTCondorParser,
        LSFParser,
        PBSParser,
        SGEParser,
        SlurmParser,
    )

__all__ = [
    "BadRecord",
    "BlahParser",
    "Event",
    "HTCondorParser",
    "Identity",
    "LSFParser",
    "Node",
    "PBSParser",
    "Parser",
    "SGEParser",
    "SlurmParser",
]


def __getattr__(name: str) -> Any:
    """APEL's classes build on this package, so they cannot be imported before it is."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from apel.legacy import parsers

    return getattr(parsers, name)
