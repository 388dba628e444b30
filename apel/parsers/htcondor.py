"""Where programs written for APEL look for HTCondorParser."""

from apel.legacy.parsers import HTCondorParser

__all__ = ["HTCondorParser"]
