"""SSM's `incoming` and `reject` queues, in which each entry is a folder of named parts."""

import secrets
import shutil
from pathlib import Path

from apel.model.errors import BadMessage
from apel.transport import folders
from apel.transport.base import Parcel
from apel.transport.folder_receiver import FolderReceiver, read_bounded

INCOMING = "incoming"


class IncomingSender:
    """Stands where `ssmreceive` stood, in front of APEL's loader."""

    def __init__(self, folder: Path) -> None:
        self._queue = folder / INCOMING
        folders.check_usable(self._queue, may_create=True)
        with folders.explained(self._queue):
            self._stamp_us = folders.newest_dirq_stamp_us(self._queue)

    def send(self, parcel: Parcel) -> None:
        try:
            text = parcel.body.decode("utf-8")
        except UnicodeDecodeError:
            raise BadMessage("the message is not UTF-8, which would stop APEL's loader") from None
        if not text.strip():
            raise BadMessage("the message is empty, which would stop APEL's loader")
        self._stamp_us = folders.next_stamp_us(self._stamp_us)
        _add(self._queue, self._stamp_us, _parts(parcel))

    def close(self) -> None:
        """Nothing stays open between parcels."""


def reject(folder: Path, parcel: Parcel, reason: str) -> None:
    parts = _parts(parcel) | {"error": reason.encode(errors="replace")}
    _add(folder / "reject", folders.next_stamp_us(0), parts)


def _parts(parcel: Parcel) -> dict[str, bytes]:
    # APEL's loader stops at an entry that lacks any of these.
    return {
        "body": parcel.body,
        "signer": (parcel.signer or "").encode(errors="replace"),
        "empaid": (parcel.name or "noid").encode(errors="replace"),
    }


def _add(queue: Path, stamp_us: int, parts: dict[str, bytes]) -> None:
    entry = queue / folders.dirq_name(stamp_us)
    draft = queue / "temporary" / entry.name
    with folders.explained(queue):
        folders.make(queue / "obsolete")
        folders.make(draft)
        for name, content in parts.items():
            folders.write(draft / name, content, stamp_us)
        folders.sync(draft)
        folders.make(entry.parent)
        draft.rename(entry)
        folders.sync(entry.parent)


class IncomingReceiver(FolderReceiver):
    """Stands where APEL's loader stood, behind `ssmreceive`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / INCOMING)

    def entries(self) -> list[Path]:
        return sorted(folders.dirq_entries(self.folder), key=lambda entry: entry.name)

    def load(self, entry: Path) -> Parcel | None:
        present = {part.name for part in entry.iterdir()}

        def line(part: str) -> str:
            content = read_bounded(entry / part, 4096) if part in present else b""
            return content.decode(errors="replace").replace("\0", "\ufffd").strip()

        body = read_bounded(entry / "body") if "body" in present else b""
        name = line("empaid") or str(entry.relative_to(self.folder))
        return Parcel(name, body, signer=line("signer") or None)

    def remove(self, entry: Path) -> None:
        # Moved first, so that a crash leaves no entry with half its parts.
        folders.make(self.folder / "obsolete")
        shutil.rmtree(entry.rename(self.folder / "obsolete" / secrets.token_hex(7)))
