"""The results, as bars. There is no background, and the colours are mid-tones that read on white and on black."""

from html import escape

from benchmarks.api import Json
from benchmarks.figures import FLOOR, SANDLOT
from benchmarks.report import number

_ROWS = ("python", "python-back-to-back", "session", "true", "preload", "create-warm", "pybox")
_WIDTH, _LEFT, _LONGEST = 640, 150, 410
_LINE, _BAR, _GAP = 17, 11, 10
_TEXT, _OURS, _THEIRS = "#737d88", "#1f7fe0", "#949ca6"


def draw(document: Json) -> str:
    parts, y = [], _LINE
    for figure in (figure for name in _ROWS for figure in document["rows"].get(name, {}).get("figures", ())):
        parts.append(f'<text y="{y}" font-weight="600">{escape(figure["title"])}</text>')
        medians = {name: found["median"] for name, found in figure["contestants"].items() if name != FLOOR}
        for name, value in medians.items():
            y += _LINE
            parts += _bar(y, name, f"{number(value)} {figure['unit']}", value / max(medians.values()))
        y += _LINE + _GAP
    caption = f"Medians on {document['machine']['cores']} cores. Shorter is better, and each group has its own scale."
    if document["short"]:
        caption = "From the short form, whose times mean nothing."
    parts.append(f'<text y="{y}" font-size="11">{caption}</text>')
    size = f'width="{_WIDTH}" height="{y + _GAP}" viewBox="0 0 {_WIDTH} {y + _GAP}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{_TEXT}"'
    title = "<title>Sandlot's times beside the alternatives'</title>"
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>', title, *parts, "</svg>\n"])


def _bar(y: int, name: str, label: str, share: float) -> list[str]:
    length = max(2, round(share * _LONGEST))
    colour, emphasis = (_OURS, f' fill="{_OURS}" font-weight="600"') if name == SANDLOT else (_THEIRS, "")
    return [
        f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end"{emphasis}>{escape(name)}</text>',
        f'<rect x="{_LEFT}" y="{y - _BAR + 1}" width="{length}" height="{_BAR}" rx="1" fill="{colour}"/>',
        f'<text x="{_LEFT + length + 6}" y="{y}"{emphasis}>{label}</text>',
    ]
