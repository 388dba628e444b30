"""Small values that one run leaves for the next, as JSON."""

import json
from typing import Any

from sqlalchemy import Connection, bindparam, select

from apel.db import bulk
from apel.db.schema import state

PUBLISHING = "publishing"  # the settings that the last send used
SEALED_BEFORE = "sealed before"  # a month
FORGOTTEN_BEFORE = "identities removed before"  # a month
GENERATION = "generation"  # goes up when identities are removed or moved, which spoils cached ids

_VALUE = select(state.c.value).where(state.c.name == bindparam("name"))


def multipliers_of(cluster_id: int) -> str:
    """The name under which a cluster's last answer from qhost is kept."""
    return f"multipliers of cluster {cluster_id}"


def get(conn: Connection, name: str, default: Any = None) -> Any:
    """The value that was last put under the name, as JSON gives it back: a tuple is a list."""
    text = conn.scalar(_VALUE, {"name": name})
    return default if text is None else json.loads(text)


def put(conn: Connection, name: str, value: object) -> None:
    """Replace what the name holds."""
    bulk.put(conn, state, [{"name": name, "value": json.dumps(value)}])
