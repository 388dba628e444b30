"""Where programs written for APEL look for BlahParser."""

from apel.legacy.parsers import BlahParser

__all__ = ["BlahParser"]
