"""Where programs written for APEL look for LSFParser."""

from apel.legacy.parsers import LSFParser

__all__ = ["LSFParser"]
