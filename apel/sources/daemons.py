"""Put single questions to HTCondor's collectors and schedds, each under a deadline."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from apel.classad import expressions
from apel.classad.ad import Ad
from apel.classad.forms import bracketed
from apel.model.errors import BadRecord, ConfigError, Unavailable
from apel.sources import isolated
from apel.sources.live import Live

AT_ONCE = 4
_LOCATION = ("Name", "MyAddress", "CondorVersion")

T = TypeVar("T")
R = TypeVar("R")


class Collector(NamedTuple):
    address: str  # "" is the one that HTCondor's own configuration names
    timeout: float

    @property
    def name(self) -> str:
        return self.address or "COLLECTOR_HOST"

    def ads(self, kind: str, constraint: str, names: Iterable[str]) -> list[str]:
        """Ads of a kind, Schedd or Startd, each as one bracketed line. No names means all."""
        return isolated.call(self.timeout, _ads, _listed, self.address, kind, constraint, [*names])


class Schedd(NamedTuple):
    name: str
    location: str  # its ad
    timeout: float

    def queue(self, constraint: str, names: Iterable[str]) -> list[str]:
        return isolated.call(self.timeout, _ads, _queued, self.location, constraint, [*names])

    def history(self, constraint: str, names: Iterable[str], most: int, stop: str) -> list[str]:
        """The newest ads that fit, from those written after the last for which `stop` is true."""
        question = self.location, constraint, [*names], most, stop
        return isolated.call(self.timeout, _ads, _ended, *question)

    def scan_limit(self) -> int | None:
        """How many ads it reads for one question about its history, if it will say."""
        return isolated.call(self.timeout, _scan_limit, self.location)


def collectors(live: Live) -> list[Collector]:
    return [Collector(address, live.timeout) for address in live.collectors or ("",)]


def locate(live: Live) -> tuple[list[Schedd], dict[str, str]]:
    """The schedds to ask, and by name why a collector or a named schedd cannot be asked."""
    check_expression("schedd_constraint", live.schedd_constraint)
    found: dict[str, Schedd] = {}
    failures = {}
    for collector, answer in each(
        collectors(live), lambda one: one.ads("Schedd", live.schedd_constraint, _LOCATION)
    ):
        if isinstance(answer, Unavailable):
            failures[collector.name] = f"the collector cannot be asked: {answer}"
            continue
        for line in answer:
            name = Ad(bracketed(line)).text("name")
            found[name.lower()] = Schedd(name, line, live.timeout)
    if live.schedds:
        found = {name: found[name] for name in map(str.lower, live.schedds) if name in found}
    unlisted = "no collector lists {}" + (" under the constraint" if live.schedd_constraint else "")
    for name in live.schedds:
        if name.lower() not in found:
            failures[name] = unlisted.format("this schedd") + "; see condor_status -schedd"
    if not found and not failures:
        failures[collectors(live)[0].name] = unlisted.format("any schedd")
    return sorted(found.values()), failures


def check_expression(setting: str, text: str) -> None:
    """A daemon answers a constraint that it cannot evaluate with no ads, and no error."""
    try:
        if text:
            expressions.check_functions(text)
    except BadRecord as error:
        raise ConfigError(f"{setting}: {error}") from None


def each(daemons: Iterable[T], ask: Callable[[T], R]) -> Iterator[tuple[T, R | Unavailable]]:
    """Ask several at once, so that a frozen one does not hold the others up."""
    workers = ThreadPoolExecutor(AT_ONCE)
    try:
        asked = {workers.submit(ask, daemon): daemon for daemon in daemons}
        for future in as_completed(asked):
            try:
                yield asked[future], future.result()
            except Unavailable as error:
                yield asked[future], error
    finally:
        workers.shutdown(cancel_futures=True)


# The rest runs in the isolated process.


def _ads(ask: Callable[..., list[Any]], *question: Any) -> list[str]:
    htcondor = expressions.bindings()
    try:
        # This form alone escapes bytes that are not UTF-8; the others raise on them.
        return [repr(ad) for ad in ask(htcondor, *question)]
    except (htcondor.HTCondorException, OSError) as error:
        raise Unavailable(" ".join(str(error).split())) from None


def _listed(htcondor: Any, address: str, kind: str, constraint: str, names: list[str]) -> Any:
    if not (address or htcondor.param.get("COLLECTOR_HOST")):
        raise Unavailable("HTCondor is not configured on this host; name a collector")
    return htcondor.Collector(address or None).query(htcondor.AdType[kind], constraint, names)


def _queued(htcondor: Any, location: str, constraint: str, names: list[str]) -> Any:
    return htcondor.Schedd(expressions.library().ClassAd(location)).query(constraint, names)


def _ended(
    htcondor: Any, location: str, constraint: str, names: list[str], most: int, stop: str
) -> Any:
    schedd = htcondor.Schedd(expressions.library().ClassAd(location))
    return schedd.history(constraint, names, most, expressions.expression(stop) if stop else None)


def _scan_limit(location: str) -> int | None:
    htcondor = expressions.bindings()
    with suppress(htcondor.HTCondorException, KeyError, ValueError):
        settings = htcondor.RemoteParam(expressions.library().ClassAd(location))
        return int(settings["HISTORY_HELPER_MAX_HISTORY"])
    return None
