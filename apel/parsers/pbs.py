"""Where programs written for APEL look for PBSParser."""

from apel.legacy.parsers import PBSParser

__all__ = ["PBSParser"]
