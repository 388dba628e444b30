"""BLAH and HTCondor-CE identity lines: who submitted which batch job."""

import re
from datetime import datetime

from apel.model.errors import BadRecord
from apel.model.events import Submission
from apel.parsers.base import Outcome, Parser

_BETWEEN_ITEMS = re.compile(r'"\s*+"(?=\w++=)')  # a DN can hold quotes of its own
_ITEM_START = re.compile(r'"(?:timestamp|localUser)=')
_EPOCH = datetime.fromisoformat("1970-01-01")
_ABSENT = {"", "undefined", "None", "NULL", "(null)"}  # as scripts print a value that is not set


class Blah(Parser):
    type = "blah"
    signature = re.compile(r'(?mi)^[ \t]*+(?:"\w++=.*)?"lrmsID=')

    def parse(self, record: str) -> Outcome:
        record = record.strip()
        if record[:1] != '"' or record[-1] != '"':
            raise BadRecord('a BLAH line is a list of "key=value"')
        job = time = dn = ce_id = ""
        fqans = []
        for item in _BETWEEN_ITEMS.split(record[1:-1]):
            key, _, value = item.partition("=")
            if '"' in value and _ITEM_START.search(value):
                raise BadRecord("two lines run together")
            if value in _ABSENT:
                continue
            match key.lower():
                case "userfqan":
                    fqans.append(value)
                case "timestamp" if not time:
                    time = value
                case "userdn":
                    dn = dn or value
                case "ceid":
                    ce_id = value
                case "lrmsid" if not job:
                    job = value
                case "timestamp" | "lrmsid":
                    raise BadRecord("two lines run together")
        if not (job and time):
            raise BadRecord("lrmsID or timestamp is missing")
        return Submission(job=job, time=_seconds(time), dn=dn, fqan=";".join(fqans), ce_id=ce_id)


def _seconds(time: str) -> int:
    if time.isdecimal():
        return int(time)
    try:
        when = datetime.fromisoformat(time.replace("/", "-").replace("\\ ", " "))
    except ValueError:
        raise BadRecord(f"the timestamp {time[:50]!r} is not year, month, day and time") from None
    # Seldom is a zone given. The join allows a day either way, so UTC will do.
    return int(when.timestamp() if when.tzinfo else (when - _EPOCH).total_seconds())
