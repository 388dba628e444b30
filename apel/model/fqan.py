"""Read a VO, group and role from a VOMS attribute, as an APEL centre does."""

from functools import lru_cache
from typing import NamedTuple


class Membership(NamedTuple):
    """The VO, group and role that an FQAN names."""

    vo: str = ""
    vo_group: str = ""
    vo_role: str = ""


@lru_cache(maxsize=4096)
def membership(fqans: str) -> Membership:
    """Only the first of a `;` list counts."""
    first = fqans.partition(";")[0]
    if not first.startswith("/"):
        return Membership(vo=first)
    pieces = ["", *filter(None, first.split("/"))]
    if len(pieces) == 1:
        return Membership()
    for index, piece in enumerate(pieces):
        if piece.lower().startswith("role="):
            return Membership(pieces[1], "/".join(pieces[:index]), piece)
    return Membership(pieces[1], "/".join(pieces))
