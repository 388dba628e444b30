"""Where programs written for APEL look for SGEParser."""

from apel.legacy.parsers import SGEParser

__all__ = ["SGEParser"]
