"""Keep what PostgreSQL's roles may do through an upgrade, which makes the views anew."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection, text

from apel.db.schema import metadata

# PostgreSQL itself quotes every name that goes into a GRANT.
_RELATIONS = """
    SELECT oid, oid::regclass::text AS name, relname, relkind FROM pg_class
    WHERE relnamespace = to_regnamespace(quote_ident(current_schema()))
        AND relkind IN ('r', 'p', 'v', 'S') AND NOT relispartition
"""
_GRANTS = """
    SELECT privilege_type, is_grantable, columns,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
    FROM (
        SELECT coalesce(relacl, acldefault('r', relowner)) AS acl, '' AS columns
        FROM pg_class WHERE oid = :oid
        UNION ALL
        SELECT attacl, '(' || quote_ident(attname) || ')'
        FROM pg_attribute WHERE attrelid = :oid AND NOT attisdropped
    ) AS acls, aclexplode(acl)
"""
_VIEW, _SEQUENCE = "v", "S"
_ON_SEQUENCES = {"SELECT": "SELECT", "INSERT": "USAGE"}  # by the privilege on the tables


class _Grant(NamedTuple):
    role: str
    privilege: str
    columns: str = ""
    may_pass_on: bool = False


@contextmanager
def kept(conn: Connection, views: set[str]) -> Iterator[None]:
    """Give a view that is made anew its grants back. `views` are ours, in lower case.

    With a new view, a role may do what it could with every old one, and so with tables.
    """
    if conn.dialect.name != "postgresql":
        yield
        return
    before = conn.execute(text(_RELATIONS)).all()
    held = {each.relname: _grants(conn, each.oid) for each in before}
    on_views = _on_all([held[name] for name in views & held.keys()])
    on_tables = _on_all([held[name] for name in metadata.tables.keys() & held.keys()])
    on_sequences = {
        _Grant(role=each.role, privilege=_ON_SEQUENCES[each.privilege])
        for each in on_tables
        if each.privilege in _ON_SEQUENCES
    }
    yield
    untouched = {each.oid for each in before}
    for each in conn.execute(text(_RELATIONS)).all():
        if each.oid in untouched:
            continue
        if each.relkind == _SEQUENCE:
            wanted = on_sequences
        else:
            wanted = held.get(each.relname, on_views if each.relkind == _VIEW else on_tables)
        for grant in wanted - _grants(conn, each.oid):
            conn.exec_driver_sql(
                f"GRANT {grant.privilege} {grant.columns} ON {each.name} TO {grant.role}"
                + (" WITH GRANT OPTION" if grant.may_pass_on else ""),
                execution_options={"no_parameters": True},
            )


def _grants(conn: Connection, oid: int) -> set[_Grant]:
    return {
        _Grant(
            role=row.role,
            privilege=row.privilege_type,
            columns=row.columns,
            may_pass_on=row.is_grantable,
        )
        for row in conn.execute(text(_GRANTS), {"oid": oid})
    }


def _on_all(relations: list[set[_Grant]]) -> set[_Grant]:
    whole = [
        {grant._replace(may_pass_on=False) for grant in grants if not grant.columns}
        for grants in relations
    ]
    return set.intersection(*whole) if whole else set()
