"""A message's bytes, held to the limits that every kind shares, and decoded at most once."""

import codecs
from functools import cached_property
from typing import TYPE_CHECKING

from apel.model.errors import BadMessage

if TYPE_CHECKING:
    from lxml.etree import _Element

MAX_MESSAGE_BYTES = 16 * 2**20


class Body:
    """What a kind looks at to tell whether a message is its own. Each part raises BadMessage."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_MESSAGE_BYTES:
            raise BadMessage(f"the message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        self.data = data.removeprefix(codecs.BOM_UTF8).lstrip()
        if not self.data:
            raise BadMessage("the message is empty")
        self.is_xml = self.data.startswith(b"<")

    @cached_property
    def text(self) -> str:
        try:
            text = self.data.decode("utf-8")
        except UnicodeDecodeError as error:
            raise BadMessage(f"line {self._line_at(error.start)} is not UTF-8 text") from None
        if (nul := self.data.find(0)) >= 0:
            raise BadMessage(f"line {self._line_at(nul)} holds a NUL character")
        return text

    @cached_property
    def header(self) -> tuple[str, str]:
        """The name and version on the first line, in lower case. XML has two empty ones."""
        line = "" if self.is_xml else self.text.partition("\n")[0]
        name, _, version = line.lower().partition(":")
        return name.strip(), version.strip()

    @cached_property
    def xml(self) -> "_Element":
        """The root element."""
        from lxml import etree

        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        try:
            root = etree.fromstring(self.data, parser)
        except etree.XMLSyntaxError as error:
            raise BadMessage(f"the XML is not well formed: {str(error)[:200]!r}") from None
        if root.getroottree().docinfo.internalDTD is not None:
            raise BadMessage("XML with a DTD or entities is refused")
        return root

    @property
    def namespace(self) -> str:
        """That of the root element, or "" if there is none."""
        tag = self.xml.tag if self.is_xml else ""
        return tag[1:].partition("}")[0] if tag.startswith("{") else ""

    def _line_at(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1
