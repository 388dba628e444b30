"""Keep what PostgreSQL's roles may do through an upgrade, which makes the views anew."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, text

_MODEL = "sources"  # a role may do with a new table or view what it may do with this one
_HERE = "relnamespace = to_regnamespace(quote_ident(current_schema()))"
_RELATIONS = f"""
    SELECT oid::regclass::text, relkind FROM pg_class
    WHERE {_HERE} AND relkind IN ('r', 'p', 'v', 'S') AND NOT relispartition
"""
_GRANTS = f"""
    SELECT oid::regclass::text, privilege_type,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE {_HERE} AND grantee <> relowner
"""


@contextmanager
def kept(conn: Connection, views: set[str]) -> Iterator[None]:
    """`views` are ours, in lower case. PostgreSQL itself has quoted every name that is used."""
    if conn.dialect.name != "postgresql":
        yield
        return
    before = set(conn.scalars(text(_RELATIONS)))
    grants = conn.execute(text(_GRANTS)).all()
    yield
    plain = {"no_parameters": True}
    for name, kind in conn.execute(text(_RELATIONS)).all():
        if name in before and name not in views:
            continue
        for on, privilege, role in grants:
            if on == (name if name in before else _MODEL) and (
                kind != "S" or privilege == "INSERT"
            ):
                grant = f"GRANT {'USAGE' if kind == 'S' else privilege} ON {name} TO {role}"
                conn.exec_driver_sql(grant, execution_options=plain)
