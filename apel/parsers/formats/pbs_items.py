"""Pick the `key=value` items out of a PBS record, in which a user's text is never escaped."""

import re

from apel.model.errors import BadRecord

MAX_QUOTED = 1_000
MAX_ITEMS = 100_000

REQUEST = "Resource_List."
USED = "resources_used."
# In the order in which the servers write them. REQUEST stands for all of its items, as one text.
KEYS = (
    "user", "group", "account", "project", "jobname", "queue", "ctime", "etime", "start",
    "exec_host", "exec_vnode", "exec_gpus", REQUEST, "total_execution_slots", "unique_node_count",
    "end", "Exit_status", f"{USED}cput", f"{USED}mem", f"{USED}vmem", f"{USED}walltime",
    f"{USED}energy", f"{USED}energy_used", "run_count",
)  # fmt: skip
_USER_TEXT = ("account", "project", "jobname")

_WORD = "[^ ]*+"
# A record in the servers' own order, with no space in any value. It has a group for each key.
_PLAIN = re.compile(
    rf'user=({_WORD}) group=({_WORD})(?: account="?((?<=")[^ "]*+(?=")|(?<==)[^ "]*+(?= ))"?)?'
    rf"(?: project=({_WORD}))? jobname=({_WORD}) queue=({_WORD})"
    rf" ctime=({_WORD}) qtime={_WORD} etime=({_WORD})(?: start_count={_WORD})? start=({_WORD})"
    rf"(?: owner={_WORD})? exec_host=({_WORD})(?: exec_vnode=({_WORD}))?(?: exec_gpus=({_WORD}))?"
    rf"((?: Resource_List\.[^ =]*+={_WORD})*) session={_WORD}(?: alt_id={_WORD})?"
    rf"(?: total_execution_slots=({_WORD}) unique_node_count=({_WORD}))?"
    rf" end=({_WORD}) Exit_status=({_WORD})"
    rf"(?: resources_used\.(?:cput=({_WORD})|mem=({_WORD})|vmem=({_WORD})|walltime=({_WORD})"
    rf"|energy=({_WORD})|energy_used=({_WORD})|[a-z_]++={_WORD}))*"
    rf"(?: eligible_time={_WORD})?(?: run_count=(\d++)|(?<=:\d\d)|(?<=kb)|(?<=_used=0))"
)
_ACCOUNT, _WALL, _RUN_COUNT = (
    KEYS.index(key) + 1 for key in ("account", f"{USED}walltime", "run_count")
)
_LONGEST_PLAIN = 2**20
# A quote opens after "=", and closes before a space. No server quotes a job's name.
_QUOTED = re.compile(r"""(?<! jobname)=(["'])(.{0,100000}?)\1(?= |$)""")
_HIDDEN_SPACE = "\0"  # never in a record
_OTHER_CASE = re.compile(r"(?!resources_used\.[a-z]+$)(?i:resources_used\.(?:cput|walltime))")
_CUT_SHORT = "the record is cut short"


def items(message: str) -> tuple[str, ...]:
    """The value of each of KEYS, or "" where there is none."""
    return plain_items(message) or any_items(message)


def plain_items(message: str) -> tuple[str, ...] | None:
    """The same as `any_items` in a fifth of the time, or None unless the record is plain."""
    found = _PLAIN.fullmatch(message) if len(message) < _LONGEST_PLAIN else None
    if not found or "'" in message or not (found[_WALL] or found[_RUN_COUNT]):
        return None
    if '"' in message and message.count('"') != 2 * (message[found.start(_ACCOUNT) - 1] == '"'):
        return None
    return found.groups("")


def any_items(message: str) -> tuple[str, ...]:
    """Take items in any order. Raise BadRecord where one could be a user's text."""
    if message.count(" queue=") > 1:
        raise BadRecord("queue= stands twice: a job's name or request imitates the record")
    if message.count(" ") > MAX_ITEMS:
        raise BadRecord(f"the record has over {MAX_ITEMS:,} words")
    values: dict[str, str] = {}
    requests = []
    pairs = _without_imitations(_pairs(message))
    for key, value in pairs:
        if key.startswith(REQUEST):
            requests.append(f" {key}={value.partition(' ')[0]}")
        elif key in KEYS:
            is_name = key in _USER_TEXT or key in ("user", "group")
            value = value if is_name else value.partition(" ")[0]
            # Usage comes after all of a user's text, so the last is the server's.
            if values.get(key, value) != value and not key.startswith(USED):
                raise BadRecord(
                    f"{key}= stands twice: a user's text imitates it, or lines are glued"
                )
            values[key] = value
    is_whole = f"{USED}cput" in values and f"{USED}walltime" in values
    if not is_whole and any(_OTHER_CASE.fullmatch(key) for key, _ in pairs):
        raise BadRecord("resources_used is not written in lower case")
    if pairs and _is_cut(*pairs[-1], values):
        raise BadRecord(_CUT_SHORT)
    values[REQUEST] = "".join(requests)
    return tuple(values.get(key, "").replace(_HIDDEN_SPACE, " ") for key in KEYS)


def _pairs(message: str) -> list[tuple[str, str]]:
    """Torque does not quote, so a word without "=" belongs to the value before it."""
    if message.count('="') + message.count("='") > MAX_QUOTED:
        raise BadRecord(f"the record has over {MAX_QUOTED:,} quoted values")
    message = _QUOTED.sub(lambda item: "=" + item[2].replace(" ", _HIDDEN_SPACE), " " + message)
    found: list[list[str]] = []
    for word in filter(None, message.split(" ")):
        if "=" in word:
            found.append(word.split("=", 1))
        elif found:
            found[-1].append(word)
    return [(key, " ".join(words)) for key, *words in found]


def _without_imitations(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Where a user's text stands between the server's own items, nothing in it is an item."""
    keys = [key for key, _ in pairs]
    if span := _span(keys, _USER_TEXT, "queue", before="user", after="start"):
        name_at = next((at for at in span if keys[at] == "jobname"), span.stop)
        kept = [pair for pair in pairs[span.start : name_at] if pair[0] in _USER_TEXT]
        if name := " ".join(map("=".join, pairs[name_at : span.stop])):
            kept.append(("jobname", name.removeprefix("jobname=")))
        pairs = [*pairs[: span.start], *kept, *pairs[span.stop :]]
        keys = [key for key, _ in pairs]
    if span := _span(keys, (REQUEST,), "session", before="exec_host", after="end"):
        kept = [pairs[at] for at in span if keys[at].startswith(REQUEST)]
        pairs = [*pairs[: span.start], *kept, *pairs[span.stop :]]
    return pairs


def _span(
    keys: list[str], opening: tuple[str, ...], closing: str, before: str, after: str
) -> range:
    """From the first opening key to the last closing one, if the record has the servers' order."""
    start = next((at for at, key in enumerate(keys) if key.startswith(opening)), len(keys))
    stop = max((at for at, key in enumerate(keys) if key == closing), default=0)
    return range(start, stop) if before in keys[:start] and after in keys[stop:] else range(0)


def _is_cut(key: str, value: str, values: dict[str, str]) -> bool:
    """Whether a record that ends with this item has lost its end."""
    last_word = value.rpartition(" ")[2]
    if " " in value and any(each.startswith(last_word) for each in KEYS):
        return True
    if last_word.startswith(USED) or (key in KEYS and not value):
        return True
    if not key.startswith(USED):
        return False
    # Torque always writes the wall time, OpenPBS ends with run_count, and both give sizes a unit.
    if f"{USED}walltime" not in values or (key.endswith("mem") and value.isdecimal()):
        return True
    if key != f"{USED}walltime" or not value.isdecimal():
        return False
    # A duration in seconds, or the first digits of a longer one.
    start, end = values.get("start", ""), values.get("end", "")
    elapsed = int(end) - int(start) if start.isdecimal() and end.isdecimal() and int(start) else 0
    return (value.startswith("0") and len(value) > 1) or (
        elapsed > 10 and int(value) * 5 <= elapsed
    )
