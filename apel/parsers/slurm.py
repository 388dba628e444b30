"""Where programs written for APEL look for SlurmParser."""

from apel.legacy.parsers import SlurmParser

__all__ = ["SlurmParser"]
