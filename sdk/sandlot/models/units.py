"""Sizes, cores and durations as people write them, turned into what a resource stores."""

import re
from decimal import Decimal

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*"
_SIZE = re.compile(rf"{_NUMBER}(?:([kmgt]i?b?)|b|bytes?)?", re.IGNORECASE | re.ASCII)
_CORES = re.compile(rf"{_NUMBER}(?:(m|millicores?)|cores?|v?cpus?)?", re.IGNORECASE | re.ASCII)
_DURATION_PART = re.compile(rf"{_NUMBER}([a-z]+)\s*")
_SECONDS = {
    unit: Decimal(seconds)
    for seconds, units in (
        ("0.001", "ms msec millisecond milliseconds"),
        ("1", "s sec secs second seconds"),
        ("60", "m min mins minute minutes"),
        ("3600", "h hr hrs hour hours"),
        ("86400", "d day days"),
        ("604800", "w week weeks"),
    )
    for unit in units.split()
}
_MAX_LENGTH = 64


def size(text: str) -> str:
    """A Kubernetes quantity keeps its meaning. Any other unit, such as `g` or `GB`, counts in 1024s, as in Docker."""
    if not (match := _SIZE.fullmatch(_tidied(text))):
        raise _unreadable(text, "a size", "512Mi, 2Gi or 1GB")
    unit = match[2] or ""
    return _with_zero(match[1]) + (unit if unit in ("", "m", "k", "M", "G", "T") else f"{unit[0].upper()}i")


def cores(text: str) -> str:
    """As a Kubernetes quantity."""
    if not (match := _CORES.fullmatch(_tidied(text))):
        raise _unreadable(text, "a number of cores", "2, 0.5 or 500m")
    return _with_zero(match[1]) + ("m" if match[2] else "")


def seconds(text: str) -> int | float:
    """Of `90`, `10m`, `1h30m` or `2 days`. A whole number is an int."""
    tidy = _tidied(text).lower()
    tidy += "s" if re.fullmatch(_NUMBER, tidy) else ""
    parts = _DURATION_PART.findall(tidy)
    if not parts or _DURATION_PART.sub("", tidy) or any(unit not in _SECONDS for _, unit in parts):
        raise _unreadable(text, "a duration", "90s, 10m, 1h30m or 7d")
    total = sum(Decimal(number) * _SECONDS[unit] for number, unit in parts)
    return int(total) if total == int(total) else float(total)


def _tidied(text: str) -> str:
    return " ".join(text.split()) if len(text) <= _MAX_LENGTH else ""


def _with_zero(number: str) -> str:
    return f"0{number}" if number.startswith(".") else number


def _unreadable(text: str, what: str, examples: str) -> ValueError:
    shown, cause = text[:40], ""
    if re.search("[0-9],[0-9]", shown):
        cause = ", since its comma could mark decimals or thousands"
    elif re.fullmatch("[0-9]+:[0-9]+", shown):
        cause = ", since its numbers have no units"
    return ValueError(f"{shown!r} is not {what}{cause}; write one such as {examples}")
