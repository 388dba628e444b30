"""The hosts and benchmarks that stored usage names."""

from sqlalchemy import Connection, exists, select

from apel.db.schema import monthly_totals, nodes, rates


def hosts(conn: Connection) -> list[str]:
    """As they were logged."""
    return list(conn.scalars(select(nodes.c.host).distinct().order_by(nodes.c.host)))


def benchmarks(conn: Connection) -> list[str]:
    """Rates outlive the policy that made them, so only those in use count."""
    named = conn.scalars(select(rates.c.benchmark).where(rates.c.benchmark != "").distinct()).all()
    used = exists().where(monthly_totals.c.rate_id == rates.c.id)
    return [name for name in named if conn.scalar(select(used.where(rates.c.benchmark == name)))]
