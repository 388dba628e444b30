"""Where programs written for APEL look for EventRecord."""

from apel.legacy.event_record import EventRecord

__all__ = ["EventRecord"]
