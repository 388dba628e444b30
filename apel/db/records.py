"""Where programs written for APEL look for what its parsers return."""

from apel.legacy.event_record import BlahdRecord, EventRecord

__all__ = ["BlahdRecord", "EventRecord"]
