"""Read [send] and [receive]."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urlsplit

from apel.messages.kinds import KINDS
from apel.model.endpoint import Address, Endpoint, Scheme
from apel.model.errors import ConfigError
from apel.model.times import parse_month
from apel.settings.section import Section

_FORMS = (
    "write stomp://HOST:PORT/queue/NAME, stomp+ssl://HOST:PORT/queue/NAME, "
    "ams://HOST/PROJECT/TOPIC, spool:FOLDER, dirq:FOLDER or ssm:FOLDER"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Publishing:
    """What is sent. The database keeps the last one used, so never rename a field."""

    messages: str = "normalised-v0.4"
    sync: bool = True
    include_vos: tuple[str, ...] = ()  # lower-cased, as are the excluded
    exclude_vos: tuple[str, ...] = ()
    local_jobs: bool = True
    withhold_dns: bool = False
    records_per_message: int = 1000
    description: bool = False
    first_month: int = 0
    covered_only: bool = False  # hold back each cluster's first month, which logs cover in part
    forward_received: bool = False
    keep_days: int = 90  # for which the text of a sent message is kept
    kinds: tuple[str, ...] = ("jobs", "cloud", "accelerators", "storage")  # of usage that leave

    @property
    def by_jobs(self) -> bool:
        """Whether jobs go one by one, and not as summaries."""
        return KINDS[self.messages].family == "jobs"


def endpoint(section: Section, key: str, secrets: bool) -> Endpoint:
    """Without `secrets` they are not looked up: a report or a probe may have no right to them."""
    sending = key == "to"
    password, token = section.secret("password"), section.secret("token")
    link = Endpoint(
        addresses=section.value(key, lambda text: _addresses(text, section.located), ()),
        login=section.name("login"),
        vhost=section.name("vhost") or "/",
        auth_port=section.count("auth_port", 8443, 65535),
        timeout=section.number("timeout", 30),
        certificate=section.path("certificate"),
        key=section.path("key"),
        capath=section.path("capath"),
        encrypt_to=section.path("encrypt_to") if sending else None,
        signers=None if sending else section.path("signers"),
        check_crls=section.flag("check_crls", False),
        allow_unsigned=not sending and section.flag("allow_unsigned", False),
    )
    return replace(link, password=password(), token=token()) if secrets else link


def redirected(link: Endpoint | None, text: str) -> Endpoint:
    """The same settings with an address from the command line."""
    try:
        addresses = _addresses(text, lambda folder: Path(folder).absolute())
    except ValueError as error:
        raise ConfigError(f"the address is wrong: {error}") from None
    return replace(link or Endpoint(addresses=()), addresses=addresses)


def _addresses(text: str, located: Callable[[str], Path]) -> tuple[Address, ...]:
    scheme, _, folder = text.partition(":")
    if scheme.lower() in ("spool", "dirq", "ssm") and folder.strip():
        return (Address(cast(Scheme, scheme.lower()), str(located(folder.strip()))),)
    if "@" in text:
        raise ValueError("put the login and the password in keys of their own")
    return tuple(map(_server, text.replace(",", " ").split()))


def _server(text: str) -> Address:
    url = urlsplit(text)
    path = unquote(url.path)
    if url.scheme not in ("stomp", "stomp+ssl", "ams") or not url.hostname or len(path) < 2:
        raise ValueError(_FORMS)
    if url.query or not path.isprintable() or (url.scheme == "ams" and path.count("/") != 2):
        raise ValueError(_FORMS)
    return Address(cast(Scheme, url.scheme), path, url.hostname, url.port)


def publishing(section: Section) -> Publishing:
    covered_only = section.name("first_month").lower() == "covered"
    kinds = [name for name in KINDS if name != "sync"]
    return Publishing(
        messages=section.choice("messages", kinds, "normalised-v0.4"),
        sync=section.flag("sync", True),
        include_vos=section.vos("include_vos"),
        exclude_vos=section.vos("exclude_vos", excluding=True),
        local_jobs=section.flag("local_jobs", True),
        withhold_dns=section.flag("withhold_dns", False),
        records_per_message=section.count("records_per_message", 1000, 5000),
        description=section.flag("description", False),
        first_month=0 if covered_only else section.value("first_month", parse_month, 0),
        covered_only=covered_only,
        forward_received=section.flag("forward_received", False),
        keep_days=section.count("keep_days", 90, 3650),
        kinds=_kinds_of_usage(section),
    )


def _kinds_of_usage(section: Section) -> tuple[str, ...]:
    usual = Publishing().kinds
    chosen, known = tuple(map(str.lower, section.words("kinds"))), (*usual, "cloud-summaries")
    if not set(chosen) <= set(known):
        raise section.error(f"`kinds` may list only {', '.join(known)}")
    if {"cloud", "cloud-summaries"} <= set(chosen):
        raise section.error("`kinds` has cloud and cloud-summaries, which would count twice")
    if set(chosen) - {"jobs"} and not section.flag("forward_received", False):
        raise section.error("`kinds` other than jobs need forward_received = true")
    return chosen or usual
