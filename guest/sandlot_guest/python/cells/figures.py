"""Show each matplotlib figure once, as a PNG."""

from __future__ import annotations

import importlib
import io
import sys
import weakref
from typing import Any

_shown: weakref.WeakSet[Any] = weakref.WeakSet()


class _BackendChooser:
    """An import hook that finds nothing. MPLBACKEND would reach child processes, which cannot import this module."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "matplotlib.pyplot":
            _choose_backend()


def install() -> None:
    sys.meta_path.insert(0, _BackendChooser)
    if "matplotlib.pyplot" in sys.modules:  # The template preloads it.
        _choose_backend()


def _choose_backend() -> None:
    settings = sys.modules["matplotlib"].rcParams
    chosen = dict.get(settings, "backend")  # Plain indexing would make matplotlib choose.
    if not isinstance(chosen, str) or chosen.lower() == "agg":
        settings["backend"] = "module://sandlot_guest.python.cells.matplotlib_backend"


def to_png(figure: Any) -> bytes:
    _shown.add(figure)
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()


def was_shown(value: object) -> bool:
    return any(value is figure for figure in _shown)


def show(*_: object, **__: object) -> None:
    """Display the open figures that this cell has not shown yet, and close them all."""
    if not (pyplot := sys.modules.get("matplotlib.pyplot")):
        return
    try:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            # Every figure has one child, its background.
            if not was_shown(figure) and len(figure.get_children()) > 1:
                importlib.import_module("IPython.display").display(figure)
    finally:
        close_all()


def close_all() -> None:
    if (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
        pyplot.close("all")


def start_cell() -> None:
    _shown.clear()
