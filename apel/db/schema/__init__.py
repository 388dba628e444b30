"""The tables. They are private: the views are what others may query.

Times are Unix seconds, days count from 1970, and months are numbers such as 202603. There are no
foreign keys, which would slow bulk loading and block dropping a partition.
"""
# ruff: noqa: F403

from apel.db.schema.base import metadata as metadata
from apel.db.schema.cloud import *
from apel.db.schema.exchange import *
from apel.db.schema.reading import *
from apel.db.schema.runs import *
from apel.db.schema.totals import *

REVISION = "0006"  # the newest migration
