"""The values of --chmod: octal, or symbolic as in `u=rwX,go+r`."""

import re

_OCTAL = re.compile("0?[0-7]{1,4}")
_CLAUSE = re.compile("([ugoa]*)([-+=])([rwxX]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_PERMISSIONS = {"r": 0o444, "w": 0o222, "x": 0o111}


def is_valid(change: str) -> bool:
    return bool(_OCTAL.fullmatch(change)) or all(map(_CLAUSE.fullmatch, change.split(",")))


def changed(mode: int, change: str, *, is_folder: bool) -> int:
    if _OCTAL.fullmatch(change):
        return int(change, 8)
    for who, operator, letters in _CLAUSE.findall(change):
        letters = letters.replace("X", "x" if is_folder or mode & 0o111 else "")
        affected = _union(_WHO, who or "a")
        bits = _union(_PERMISSIONS, letters) & affected
        mode = {"+": mode | bits, "-": mode & ~bits, "=": mode & ~affected | bits}[operator]
    return mode


def _union(table: dict[str, int], letters: str) -> int:
    bits = 0
    for letter in letters:
        bits |= table[letter]
    return bits
