"""The WSGI application. Each request brings the token, and reads through one limited Reader."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from flask import Flask, jsonify, make_response, redirect, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException, ServiceUnavailable, Unauthorized
from werkzeug.http import HTTP_STATUS_CODES

from apel.db import cloud_exchange, deadline, migrate, totals
from apel.db.queries import Selection
from apel.model.errors import ApelError, ConfigError, Unavailable
from apel.model.text import printable
from apel.reports import layout, panels, waste
from apel.reports.reader import Reader
from apel.settings.model import Settings
from apel.web import access, api, explorer, health, jobs, summaries
from apel.web.access import Token, Visitor
from apel.web.addresses import Addresses
from apel.web.memory import Shared
from apel.web.parameters import Parameters
from apel.web.visit import Visit

_log = logging.getLogger(__name__)


class Route(NamedTuple):
    answer: Callable[[Visit], str | Response]
    is_kept: bool = False  # whether its page serves again within the minute, if no total changes


ROUTES = {
    "/": Route(summaries.overview, is_kept=True),
    "/group": Route(summaries.group, is_kept=True),
    "/person": Route(summaries.person, is_kept=True),
    "/pledges": Route(summaries.pledges_by_month),
    "/explore": Route(explorer.explore, is_kept=True),
    "/jobs": Route(jobs.listing),
    "/job": Route(jobs.one),
    "/health": Route(health.page),
    "/sites": Route(health.sites),
    "/api/report": Route(api.report),
    "/api/jobs": Route(api.single_jobs),
    "/api/pledges": Route(api.pledge_months),
    "/api/budgets": Route(api.budget_rows),
    "/api/status": Route(api.status),
    "/api/sync": Route(api.sync),
    "/metrics": Route(api.metrics),
}
_HEADERS = {
    "Content-Security-Policy": f"{layout.POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_NO_TOKEN = "open the link that `apel serve` printed when it started, or use your site's address"
_ADVICE = {
    404: "there is no such page; start again at the overview",
    405: "the portal only shows, and takes nothing but GET",
    500: "this is a fault in apel; the administrator will find it in the service's log",
}


def application(settings: Callable[[], Settings], secret: str) -> Flask:
    """`settings` is asked at each request, and may raise ConfigError."""
    app, portal = Flask(__name__, static_folder=None), _Portal(settings, Token(secret))
    app.before_request(portal.admit)
    for path, route in ROUTES.items():
        app.add_url_rule(path, path, partial(portal.serve, route), provide_automatic_options=False)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(ApelError, _failed)
    app.after_request(_secured)
    return app


class _Portal:
    def __init__(self, settings: Callable[[], Settings], token: Token) -> None:
        self._settings, self._token = settings, token
        self._memory, self._lock = Shared(None), threading.Lock()

    def admit(self) -> Response | None:
        """The printed link trades its token for a cookie, and leaves it out of the address."""
        if request.path == "/" and self._token.is_secret(request.args.get("token", "")):
            response = redirect(".")
            response.set_cookie(
                self._token.cookie,
                self._token.cookie_value,
                path=None,
                secure=request.is_secure,
                httponly=True,
                samesite="Lax",
            )
            return response
        if not self._token.admits(request):
            raise Unauthorized(_NO_TOKEN)
        return None

    def serve(self, route: Route) -> str | Response:
        try:
            settings = self._settings()
        except ConfigError as error:  # the old ones may show somebody more than is meant
            _log.error("%s", printable(str(error)))
            raise ServiceUnavailable(
                "the settings have a fault; the service's log names it"
            ) from None
        visitor = access.visitor(request, settings.serving)
        try:
            return self._read(route, settings, visitor)
        except Unavailable as error:
            self._memory = Shared(None)  # what was being read may not hold together
            _log.error("%s", printable(str(error)))
            cause = "the database cannot be read" if visitor.view.limit else str(error)
            raise ServiceUnavailable(f"{cause}. Try again, or tell the administrator") from None

    def _read(self, route: Route, settings: Settings, visitor: Visitor) -> str | Response:
        """The database is opened anew each time, as it may be replaced or be another user's."""
        with (
            migrate.database(
                settings.db, settings.db_password, create=False, looking=True
            ) as engine,
            engine.connect() as conn,
            deadline.within(conn, settings.serving.query_seconds),
        ):
            memory = self._memory_for(
                (totals.version(conn), cloud_exchange.version(conn), settings)
            )
            reader = Reader(conn, settings, visitor.view.limit, memory)
            is_usual = not visitor.views or visitor.view is visitor.views[0]
            visit = Visit(
                page=request.path[1:] or ".",
                reader=reader,
                visitor=visitor,
                given=Parameters(request.args),
                links=Addresses("" if is_usual else visitor.view.name),
                minute=int(time.time()) // 60,
            )
            if not route.is_kept or "filter" in request.args:
                return _answer(route, visit)
            question = request.full_path, repr(visitor), visit.minute
            return memory.recall(question, lambda: _answer(route, visit))

    def _memory_for(self, version: object) -> Shared:
        with self._lock:
            if self._memory.version != version:
                self._memory = Shared(version)
            return self._memory


def _answer(route: Route, visit: Visit) -> str | Response:
    if not _is_for_programs():
        person_key = waste.person_key(visit.reader, Selection())
        visit = replace(visit, links=replace(visit.links, person_key=person_key))
    return route.answer(visit)


def _is_for_programs() -> bool:
    return request.path.startswith(("/api/", "/metrics"))


def _failed(error: ApelError) -> Response:
    return _problem(503 if isinstance(error, deadline.TooSlow) else 400, str(error))


def _refused(error: HTTPException) -> Response:
    code = error.code or 500
    is_ours = error.description != type(error).description
    response = _problem(
        code, error.description if is_ours and error.description else _ADVICE.get(code, error.name)
    )
    if isinstance(error, Unauthorized):
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _problem(code: int, text: str) -> Response:
    """A browser that followed a link to a download gets a page too."""
    if _is_for_programs() and request.accept_mimetypes.best != "text/html":
        return make_response(jsonify(error=text), code)
    template = layout.templates("apel.web").get_template("problem.html")
    home = "" if code == Unauthorized.code else "../" * (request.path.count("/") - 1) or "."
    text = panels.sentence(printable(text))
    return make_response(template.render(title=HTTP_STATUS_CODES[code], text=text, home=home), code)


def _secured(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
