"""Records in, events out. What is named here is offered to other programs."""

from apel.model.errors import BadRecord
from apel.model.events import Event, Identity, Node
from apel.parsers.base import Parser
from apel.parsers.familiar import HTCondorParser, PBSParser, SGEParser

__all__ = [
    "BadRecord",
    "Event",
    "HTCondorParser",
    "Identity",
    "Node",
    "PBSParser",
    "Parser",
    "SGEParser",
]
