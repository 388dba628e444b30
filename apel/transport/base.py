"""What every transport offers."""

from typing import NamedTuple, Protocol

MAX_PARCEL_BYTES = 16 * 2**20
REVISION_HEADER = "apel-revision"  # a MIME header, a STOMP header or an AMS attribute


class Parcel(NamedTuple):
    """A message as it travels: signed and encrypted, or bare."""

    name: str  # SSM's `empa-id`, or a file name
    body: bytes
    revision: int | None = None  # from outside the signature; it counts only when there is none
    signer: str | None = None  # set only by SSM's incoming queue, where SSM has checked it


class Sender(Protocol):
    def send(self, parcel: Parcel) -> None:
        """Return once the far side holds the parcel durably, or raise Unavailable."""

    def close(self) -> None: ...


class Receiver(Protocol):
    def take(self, wait_s: float) -> Parcel | None:
        """Return the next parcel, or None if none comes in time. Raise Unavailable on a break."""

    def take_another(self) -> Parcel | None:
        """Return one more to hold with those taken, if it can be had at once."""

    def acknowledge(self) -> None:
        """Let go of the parcels that are held. Without this they come again."""

    def close(self) -> None: ...


def parse_revision(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) <= 18 else None
