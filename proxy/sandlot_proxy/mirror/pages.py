"""Rewrite an index's page about one package, so that its files come through the mirror. No I/O."""

import html
import json
from collections.abc import Callable
from html.parser import HTMLParser
from urllib.parse import urljoin

Relink = Callable[[str], str]


def python_page(page: bytes, content_type: str, relink: Relink) -> bytes:
    """Other URLs are left out, as the index's own address may hold a token."""
    if "json" not in content_type:
        anchors = _Anchors(relink)
        anchors.feed(page.decode(errors="replace"))
        return "".join(["<!DOCTYPE html>\n<html><body>\n", *anchors.parts, "</body></html>\n"]).encode()
    project = json.loads(page)
    project.pop("alternate-locations", None)
    project.get("meta", {}).pop("tracks", None)
    for file in project["files"]:
        file["url"] = relink(file["url"])
        file.pop("provenance", None)
    return json.dumps(project).encode()


def npm_page(page: bytes, content_type: str, relink: Relink) -> bytes:
    package = json.loads(page)
    for version in (package, *package.get("versions", {}).values()):
        if "tarball" in (files := version.get("dist", {})):
            files["tarball"] = relink(files["tarball"])
            files.pop("attestations", None)
    return json.dumps(package).encode()


class _Anchors(HTMLParser):
    def __init__(self, relink: Relink) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._relink = relink
        self._base = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "base":
            self._base = given.get("href", "")
        elif tag == "a" and given.get("href"):
            link = self._relink(urljoin(self._base, given["href"]))
            kept = {name: value for name, value in given.items() if name.startswith("data-")}
            kept.pop("data-provenance", None)
            attributes = " ".join(f'{name}="{html.escape(value)}"' for name, value in {"href": link, **kept}.items())
            self.parts.append(f"<a {attributes}>{html.escape(link.partition('#')[0].rpartition('/')[2])}</a><br>\n")
