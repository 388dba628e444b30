"""The parser classes that programs written for APEL know, as a face on ours."""

import time
from collections.abc import Mapping
from typing import ClassVar

from apel.legacy.event_record import EventRecord
from apel.model.errors import BadRecord, ConfigError
from apel.model.events import MAX_AHEAD_S, Event, check_event
from apel.parsers import registry
from apel.parsers.base import Options
from apel.parsers.formats.gridengine import multiplier


class _Legacy:
    _type: ClassVar[str]

    def __init__(self, site: str, machine_name: str, mpi: bool) -> None:
        self.site_name, self.machine_name, self._mpi = site, machine_name, mpi

    def _options(self, line: str) -> Options:
        # An EventRecord cannot say that a requeued run is no job.
        return Options(charge_requeues=False)

    def parse(self, line: str) -> EventRecord | None:
        """Return None for a line that holds no usage. Raise ValueError for a bad one."""
        text = line.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\r\n") + "\n"
        try:
            kind = registry.recognise(text, self._type) or registry.of_type(self._type)[0]
        except ConfigError as error:
            raise BadRecord(str(error)) from None
        parser = kind(self._options(text), text)
        records = [record for _, record in parser.records(text)]
        if len(records) > 1:
            raise BadRecord(f"give one record at a time, not {len(records)}")
        try:
            event = parser.parse(records[0]) if records else None
        except OverflowError as error:
            raise BadRecord(str(error)) from None
        if not isinstance(event, Event):
            return None
        check_event(event, int(time.time()) + MAX_AHEAD_S)
        return EventRecord(event, self.site_name, self.machine_name, self._type, self._mpi)


class SGEParser(_Legacy):
    _type = "gridengine"

    def __init__(self, site: str, machine_name: str, mpi: bool) -> None:
        super().__init__(site, machine_name, mpi)
        self.multipliers: Mapping[str, Mapping[str, float]] = {}
        self._time_unit = "auto"

    def set_ms_timestamps(self, ms_timestamps: bool) -> None:
        """Force milliseconds. Otherwise each time's unit is told from its size."""
        self._time_unit = "ms" if ms_timestamps else "auto"

    def _options(self, line: str) -> Options:
        named = line.lower()
        pairs = {
            host: (multiplier(values.get("cputmult")), multiplier(values.get("wallmult")))
            for host, values in self.multipliers.items()
            if host.partition(".")[0].lower() in named
        }
        return Options(time_unit=self._time_unit, multipliers=pairs)


class PBSParser(_Legacy):
    _type = "pbs"


class HTCondorParser(_Legacy):
    """Takes a pipe-separated line, or the text of one ad."""

    _type = "htcondor"
