"""Who submitted which batch job through an ARC CE, from the lines that its source writes."""

import json
import re
from typing import Any
from urllib.parse import unquote

from apel.model.errors import BadRecord
from apel.model.events import Submission
from apel.parsers.base import Outcome, Parser, Skipped

# The interfaces that ARC's own publisher names by their bare URL.
_BARE = ("org.ogf.glue.emies.activitycreation", "org.nordugrid.gridftpjob")
# With a token, ARC's user is ISSUER/SUBJECT. A subject can be a URL too.
_TOKEN = re.compile(r"(https?://.+?)/(https?://.+|[^/]+)")
_CONDOR_ID = re.compile(r"(\d+)\.(.+)")


class Arc(Parser):
    """A record is a row of the accounting database as JSON, with its text still escaped."""

    type = "arc"
    signature = re.compile(r'\A\{"ARCJobID": ')

    def parse(self, record: str) -> Outcome:
        try:
            return _submission(json.loads(record))
        except (AttributeError, LookupError, TypeError, RecursionError) as error:
            raise BadRecord(f"this is not a row of ARC's database: {error!r}") from None


def _submission(row: dict[str, Any]) -> Submission | Skipped:
    arc_id, job, user, vo, interface, url = (
        unquote(row[name] or "", errors="surrogateescape")
        for name in ("ARCJobID", "LocalJobID", "User", "VO", "Interface", "URL")
    )
    if not job:
        return Skipped("never reached the batch system", arc_id, int(row["EndTime"]))
    if row["LRMS"] == "condor" and (parts := _CONDOR_ID.fullmatch(job)):
        job = f"{parts[2]}#{parts[1]}.0#"  # a GlobalJobId, but for the time of submission
    # A job that is restarted repeats its attributes.
    attributes = dict.fromkeys(
        (key, unquote(value or "", errors="surrogateescape")) for key, value in row["Attributes"]
    )
    fqans = [value for key, value in attributes if key == "mainfqan"]
    fqans += [value for key, value in attributes if key == "vomsfqan" and value not in fqans]
    token = _TOKEN.fullmatch(user)
    return Submission(
        job=job,
        time=int(row["SubmitTime"]),
        dn="" if token else user,
        fqan=";".join(fqans) or (f"/{vo}" if vo else ""),
        ce_id=url if interface in _BARE else f"{interface.removeprefix('org.nordugrid.')}:{url}",
        issuer=token[1] if token else "",
        subject=token[2] if token else "",
        token_groups=",".join(value for key, value in attributes if key == "group"),
    )
