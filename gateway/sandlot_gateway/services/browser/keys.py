"""X keysyms for characters, and for the names that pyautogui, X11 and the DOM give to keys."""

import unicodedata

from sandlot.errors import InvalidRequestError

_UNICODE = 0x0100_0000
_NAMES = {
    0x20: "space spacebar",
    0x2B: "plus",
    0x2C: "comma",
    0x2D: "minus",
    0x2E: "period",
    0x2F: "slash",
    0x3D: "equal",
    0xFF08: "backspace",
    0xFF09: "tab",
    0xFF0D: "enter return kpenter",
    0xFF13: "pause",
    0xFF14: "scrolllock",
    0xFF1B: "esc escape",
    0xFF50: "home",
    0xFF51: "left arrowleft",
    0xFF52: "up arrowup",
    0xFF53: "right arrowright",
    0xFF54: "down arrowdown",
    0xFF55: "pageup pgup prior",
    0xFF56: "pagedown pgdn next",
    0xFF57: "end",
    0xFF61: "print printscreen prntscrn prtsc prtscr",
    0xFF63: "insert",
    0xFF67: "menu apps contextmenu",
    0xFF7F: "numlock",
    0xFFAA: "multiply",
    0xFFAB: "add",
    0xFFAD: "subtract",
    0xFFAF: "divide",
    0xFFE1: "shift shiftleft shiftl",
    0xFFE2: "shiftright shiftr",
    0xFFE3: "ctrl control ctrlleft controlleft controll",
    0xFFE4: "ctrlright controlright controlr",
    0xFFE5: "capslock",
    0xFFE9: "alt altleft altl option optionleft",
    0xFFEA: "altright altr optionright",
    0xFFEB: "super superl win winleft meta cmd command",
    0xFFEC: "superr winright",
    0xFFFF: "delete del",
    0x1008FF26: "browserback",
    0x1008FF27: "browserforward",
    0x1008FF73: "browserrefresh",
    **{0xFFBD + number: f"f{number}" for number in range(1, 25)},
    **{ord(str(digit)): f"num{digit}" for digit in range(10)},
}
_BY_NAME = {name: keysym for keysym, names in _NAMES.items() for name in names.split()}
_CONTROLS = {"\n": "enter", "\r": "enter", "\t": "tab", "\b": "backspace", "\x1b": "esc"}


def of_character(character: str) -> int:
    if character in _CONTROLS:
        return _BY_NAME[_CONTROLS[character]]
    if unicodedata.category(character) in ("Cc", "Cs"):
        raise InvalidRequestError(f"No key types the character {character!a}.")
    return ord(character) if ord(character) < 0x100 else _UNICODE + ord(character)


def of_key(name: str) -> int:
    if len(name) == 1:
        return of_character(name)
    if keysym := _BY_NAME.get(name.lower().replace("_", "").replace(" ", "")):
        return keysym
    raise InvalidRequestError(f"There is no key {name!r}. Give one character, or a name such as enter, ctrl or f5.")
