"""Who is asking, and which usage they may see."""

import hmac
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from flask import Request
from werkzeug.exceptions import Forbidden

from apel.model.errors import ConfigError
from apel.model.text import decode, storable
from apel.policy.departments import as_stored
from apel.reports.reader import Where
from apel.reports.selecting import ALWAYS, PERIOD_KEYS, condition, selection
from apel.settings.serve import Serving, Viewer

OWN = "own"


class View(NamedTuple):
    """What one request may see. With no limit, that is everything."""

    name: str
    limit: Where


class Visitor(NamedTuple):
    name: str  # "" for whoever holds the token itself
    view: View
    views: Sequence[View]  # all that they may choose from


class Token:
    """The secret that every request must bring, in a header or as a cookie."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        # Browsers share a host's cookies between its ports, and so between its portals.
        self.cookie = f"apel-{sha256(b'name' + self._secret).hexdigest()[:8]}"
        self.cookie_value = hmac.new(self._secret, b"cookie", sha256).hexdigest()

    def is_secret(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(errors="replace"), self._secret)

    def admits(self, request: Request) -> bool:
        scheme, _, given = _header(request, "Authorization").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_secret(given.strip())
        cookie = request.cookies.get(self.cookie, "")
        return hmac.compare_digest(cookie.encode(errors="replace"), self.cookie_value.encode())


def visitor(request: Request, serving: Serving) -> Visitor:
    """Of a request that has brought the token. Raises Forbidden."""
    if serving.user_header not in request.headers:
        return Visitor("", View("", {}), ())
    # A proxy that has failed to name somebody must not open everything.
    if not (name := storable(_header(request, serving.user_header).strip())):
        raise Forbidden("the proxy has named nobody; ask the administrator to check its sign-in")
    views = [*_granted(name, serving.viewers), View(OWN, {own_key(name): [name]})]
    wanted = request.args.get("view")
    # Anybody else's choice of view is ignored, so that addresses can be shared.
    return Visitor(name, next((view for view in views if view.name == wanted), views[0]), views)


def own_key(name: str) -> str:
    """A proxy that checks certificates names people by their DN."""
    return "dn" if "=" in name else "user"


def limit_of(viewer: Viewer) -> Where:
    """Raises ConfigError."""
    try:
        conditions = list(map(condition, viewer.where))
    except ValueError as error:
        raise ConfigError(f"[viewer:{viewer.name}] where: {error}") from None
    if any(key in PERIOD_KEYS for key, _ in conditions):
        raise ConfigError(f"[viewer:{viewer.name}] where: a viewer cannot be limited to a period")
    paths = [value for key, value in conditions if key.startswith("department")]
    paths += list(map(as_stored, paths))  # a slash may part two levels, or be in the name of one
    others = [(key, value) for key, value in conditions if not key.startswith("department")]
    departments = [("department", path) for path in dict.fromkeys(paths)]
    return selection(ALWAYS, [*others, *departments]).where


def _granted(name: str, viewers: Sequence[Viewer]) -> list[View]:
    """Viewers that name the same one key make one view. Others cannot be one selection."""
    views: dict[object, View] = {}
    for viewer in (each for each in viewers if name in each.users):
        if not (limit := limit_of(viewer)):
            return [View(viewer.name, {})]
        shape = tuple(limit) if len(limit) == 1 else viewer.name
        if earlier := views.get(shape):
            joined = {key: [*earlier.limit[key], *limit[key]] for key in limit}
            views[shape] = View(f"{earlier.name}, {viewer.name}", joined)
        else:
            views[shape] = View(viewer.name, limit)
    return list(views.values())


def _header(request: Request, name: str) -> str:
    """WSGI gives a header's bytes as Latin-1."""
    return decode(request.headers.get(name, "").encode("latin-1", "replace"))
