"""Find the days that an unloader's `interval` asks to have sent again."""

from sqlalchemy import Connection

from apel.db import state, totals
from apel.db.queries import LAST_DAY
from apel.model.times import day_of, days_of
from apel.settings.section import Section, parse_date


def days_again(conn: Connection, section: Section, of_jobs: bool) -> range | None:
    """None where there is nothing more to send than what has changed."""
    interval = section.choice("interval", ("latest", "gap", "all"), "latest")
    if interval == "latest":
        return None
    if interval == "gap":
        section.require("gap_start", "gap_end")
        first, last = (
            section.get(key, lambda text: day_of(parse_date(text)), 0)
            for key in ("gap_start", "gap_end")
        )
        if last < first:
            raise section.error("gap_end is before gap_start")
    else:
        first, last = 0, LAST_DAY - 1
    floor = state.get(conn, state.FORGOTTEN_BEFORE, 0)
    months = (days_of(month) for _, month in totals.months(conn) if month >= floor)
    used = any(first <= days[-1] and days[0] <= last for days in months)
    return range(first, last + 1) if used or not of_jobs else None
