"""The parser classes that programs written for APEL know, as a face on ours."""

import re
import time
from collections.abc import Mapping
from typing import ClassVar

from apel.legacy.event_record import BlahdRecord, EventRecord
from apel.model.errors import BadRecord, ConfigError
from apel.model.events import MAX_AHEAD_S, Event, Submission, check_event, check_time
from apel.parsers import registry
from apel.parsers.base import Options, Outcome
from apel.parsers.formats.gridengine import multiplier

_GLOBAL_ID = re.compile(r'"jobID=([^"]*)"', re.IGNORECASE)


class _Legacy:
    _type: ClassVar[str]

    def __init__(self, site: str, machine_name: str, mpi: bool = False) -> None:
        self.site_name, self.machine_name, self._mpi = site, machine_name, mpi

    def _options(self, line: str) -> Options:
        # An EventRecord cannot say that a requeued run is no job.
        return Options(charge_requeues=False)

    def _outcome(self, line: str) -> Outcome | None:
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
            return parser.parse(records[0]) if records else None
        except OverflowError as error:
            raise BadRecord(str(error)) from None

    def parse(self, line: str) -> object:
        raise NotImplementedError

    def recognize(self, line: str) -> bool:
        """Whether the line gives a record."""
        try:
            return self.parse(line) is not None
        except ValueError:
            return False


class _Batch(_Legacy):
    def parse(self, line: str) -> EventRecord | None:
        """Return None for a line that holds no usage. Raise ValueError for a bad one."""
        if not isinstance(event := self._outcome(line), Event):
            return None
        check_event(event, int(time.time()) + MAX_AHEAD_S)
        return EventRecord(event, self.site_name, self.machine_name, self._type, self._mpi)


class SGEParser(_Batch):
    _type = "gridengine"

    def __init__(self, site: str, machine_name: str, mpi: bool = False) -> None:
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


class PBSParser(_Batch):
    _type = "pbs"


class HTCondorParser(_Batch):
    """Takes a pipe-separated line, or the text of one ad."""

    _type = "htcondor"


class SlurmParser(_Batch):
    """Takes a line of sacct in APEL's fifteen columns. Its times are in this machine's zone."""

    _type = "slurm"

    def __init__(self, site: str, machine_name: str, mpi: bool = False) -> None:
        super().__init__(site, machine_name, mpi=True)  # APEL's gives the counts regardless


class LSFParser(_Batch):
    _type = "lsf"
    _scales = False

    def set_scaling(self, scale_hf: bool) -> None:
        """Whether to multiply the durations by the record's host factor."""
        self._scales = scale_hf

    def _options(self, line: str) -> Options:
        return Options(scale_host_factor=self._scales)


class BlahParser(_Legacy):
    _type = "blah"

    def parse(self, line: str) -> BlahdRecord | None:
        """Return None for a blank line or a comment. Raise ValueError for a bad one."""
        if not isinstance(submission := self._outcome(line), Submission):
            return None
        check_time("submission", submission.time, int(time.time()) + MAX_AHEAD_S)
        global_id = _GLOBAL_ID.search(line)
        return BlahdRecord(submission, self.site_name, global_id[1] if global_id else "")
