"""The commands' JSON and CSV, and the metrics."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from flask import Response, request

from apel.health import history
from apel.health.metrics import metrics as as_metrics
from apel.health.status import STAGES
from apel.model.errors import ConfigError
from apel.reports import budgets, jobs, pledges, tables
from apel.reports.answer import answer
from apel.reports.kinds import Row
from apel.web import health
from apel.web.visit import Visit

PAGE_JOBS, MOST_JOBS, MOST_EXPLAINED = 1000, 20_000, 1000
MOST_CELLS = 2_000_000

_TYPES = {"json": "application/json", "csv": "text/csv"}
_NOTE_LENGTH, _MOST_NOTES = 300, 10


def report(visit: Visit) -> Response:
    asked, format = visit.given.request(visit.given.selection()), _format(visit)
    found = answer(visit.reader, asked)
    if len(found.rows) * len(found.columns) > MOST_CELLS:
        raise ConfigError(
            f"that is {len(found.rows):,} rows, and over {MOST_CELLS:,} cells; "
            "choose a shorter period, fewer keys or columns, or use `apel report`"
        )
    return _rows("report", found.with_total(), found.columns, format, found.notes)


def single_jobs(visit: Visit) -> Response:
    """JSON comes in pages. A download is whole, or refused: a part would pass for all."""
    most = MOST_EXPLAINED if visit.given.flag("explain") else MOST_JOBS
    search, format = visit.given.search(visit.given.selection(), most), _format(visit)
    size = search.limit or (most if format == "csv" else PAGE_JOBS)
    found, notes = jobs.find(visit.reader, replace(search, limit=size + 1))
    rows = list(found)
    if len(rows) > size and format == "csv" and not search.limit:
        raise ConfigError(
            f"that is over {most:,} jobs; choose a shorter period, give `limit` and `offset`, "
            "or use `apel jobs`"
        )
    notes = notes or ([] if rows else jobs.why_missing(visit.reader, search))
    response = _rows("jobs", rows[:size], search.shown, format, notes)
    if len(rows) > size:
        same = [pair for pair in request.args.items(multi=True) if pair[0].lower() != "offset"]
        following = urlencode([*same, ("offset", search.offset + size)])
        response.headers["Link"] = f'<jobs?{following}>; rel="next"'
    return response


def pledge_months(visit: Visit) -> Response:
    days, vos, year = visit.given.days(), visit.given.each("vo"), visit.given.count("year", 8000)
    format = _format(visit)
    years = pledges.years(visit.reader, days, vos, year)
    notes = pledges.notes(visit.reader, years)
    return _rows("pledges", pledges.rows(years), pledges.COLUMNS, format, notes)


def budget_rows(visit: Visit) -> Response:
    return _rows("budgets", budgets.budgets(visit.reader), budgets.COLUMNS, _format(visit))


def status(visit: Visit) -> Response:
    """One of the tables of the health page."""
    found = health.read(visit)
    every: dict[str, tuple[Sequence[Row], Sequence[str]]] = {
        "findings": (health.findings(found), ("level", "topic", "finding")),
        "months": (found.months, ("month", *STAGES)),
        "runs": (history.rows(found.runs), history.COLUMNS),
    }
    table = visit.given.choice("table", every)
    return _rows(table, *every[table], _format(visit))


def sync(visit: Visit) -> Response:
    rows = health.comparisons(visit, visit.given.days())
    return _rows("sync", rows, health.SYNC_COLUMNS, _format(visit))


def metrics(visit: Visit) -> Response:
    text = as_metrics(health.read(visit, with_usage=True))
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


def _format(visit: Visit) -> str:
    """It is the last parameter to be read."""
    format = visit.given.choice("format", _TYPES)
    visit.given.finish()
    return format


def _rows(
    name: str, rows: Iterable[Row], columns: Sequence[str], format: str, notes: Sequence[str] = ()
) -> Response:
    """What a command says on stderr is a JSON list in a header."""
    text = io.StringIO()
    tables.write(rows, columns, format, text)
    response = Response(text.getvalue(), mimetype=_TYPES[format])
    if format == "csv":
        response.headers["Content-Disposition"] = f'attachment; filename="{name}.csv"'
    if notes:
        shown = [note[:_NOTE_LENGTH] for note in notes[:_MOST_NOTES]]
        response.headers["Apel-Notes"] = json.dumps(shown)
    return response
