"""What the guest remembers of each context. See `messages/contexts.py`."""

from __future__ import annotations

from sandlot_guest.files import paths, patterns
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.contexts import MAX_CONTEXTS, Context, Contexts, CountCell
from sandlot_protocol.messages.runs import SessionKind


class ContextRegistry:
    def __init__(self) -> None:
        self._by_name: dict[str, Context] = {}

    def open(self, name: str, kind: SessionKind, cwd: str | None) -> Context:
        if name not in self._by_name:
            if len(self._by_name) >= MAX_CONTEXTS:
                raise Refusal("too_many_sessions", f"A sandbox has at most {MAX_CONTEXTS} contexts. Remove one.")
            folder = patterns.as_text(paths.normalize(paths.folder(cwd or ".")))
            self._by_name[name] = Context(name=name, kind=kind, cwd=folder)
        return self._by_name[name]

    def count_cell(self, request: CountCell) -> Context:
        context = self.open(request.name, request.kind, None) if request.kind else self._by_name.get(request.name)
        if not context:
            raise Refusal("session_not_found", f'This sandbox has no context "{request.name}".')
        context.cells += 1
        return context

    def end(self, name: str, kind: SessionKind | None) -> bool:
        if found := name in self._by_name and kind in (None, self._by_name[name].kind):
            del self._by_name[name]
        return found

    def listing(self) -> Contexts:
        return Contexts(items=list(self._by_name.values()))
