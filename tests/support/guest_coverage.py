"""Measure which of the guest's lines the tests reach.

coverage.py cannot do this from inside: the guest's processes are killed or leave by `_exit`, their files end with the
sandbox, and a tracer would show in users' code. So sandboxes get a copy of the guest in which each statement first
sets its own byte in a file that is mapped from the host.

    guest_coverage.py prepare FOLDER            Write the copy and the file.
    guest_coverage.py sandlot FOLDER ARGS...    Run `sandlot ARGS` with that copy as its guest.
    guest_coverage.py collect FOLDER            Save what was reached for `coverage combine`.
"""

import ast
import json
import sys
from collections import defaultdict
from pathlib import Path

import sandlot_guest
import sandlot_protocol

# An empty module of the copy, over which the host's file is mounted.
MOUNT_POINT = "/opt/sandlot/sandlot_guest/hits.py"
# `mmap` keeps a copy of the descriptor, which users' code would see. The mapping does not need it.
PREAMBLE = f"""
def _hits_():
    import mmap, os, sys
    if not hasattr(sys, "_hits_"):
        is_counted = os.access({MOUNT_POINT!r}, os.W_OK)  # Not in a run's own namespaces.
        file = os.open({MOUNT_POINT!r}, os.O_RDWR if is_counted else os.O_RDONLY)
        os.close(copy := os.dup(file))
        sys._hits_ = mmap.mmap(file, 0, mmap.MAP_SHARED if is_counted else mmap.MAP_PRIVATE)
        os.close(copy)
        os.close(file)
    return sys._hits_
_hits_ = _hits_()
"""


def must_come_first(statement, block):
    is_docstring = isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str)
    return (is_docstring and statement is block[0]) or getattr(statement, "module", None) == "__future__"


def instrumented(source, places):
    """`places` gains the file and the lines that each new byte stands for."""
    tree = ast.parse(source.read_bytes())
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            if not isinstance(block := getattr(node, field, None), list):
                continue
            # An `except` or a `case` is reached when its body is.
            lines = (
                [getattr(node, "pattern", node).lineno] if isinstance(node, ast.ExceptHandler | ast.match_case) else []
            )
            statements, preamble = [], ast.parse(PREAMBLE).body if node is tree else []
            for statement in block:
                lines += [part.lineno for part in (statement, *getattr(statement, "decorator_list", ()))]
                if not must_come_first(statement, block):
                    statements += [*preamble, *ast.parse(f"_hits_[{len(places)}] = 1").body]
                    places.append((str(source), lines))
                    lines, preamble = [], []
                statements.append(statement)
            setattr(node, field, statements)
    return ast.unparse(tree)


def prepare(folder):
    places = []
    for package in (Path(sandlot_guest.__path__[0]), Path(sandlot_protocol.__path__[0])):
        for source in sorted(package.rglob("*.py")):
            copy = folder / source.relative_to(package.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(instrumented(source, places))
    (folder / "sandlot_guest/hits.py").touch()
    (folder / "places.json").write_text(json.dumps(places))
    (folder / "hits").write_bytes(bytes(len(places)))
    (folder / "hits").chmod(0o666)


def sandlot(folder):
    from sandlot_cli.main import main
    from sandlot_operator.machines.local import bundle
    from sandlot_operator.machines.local.images import runtime

    runtime._GUEST_SOURCE, runtime._PROTOCOL_SOURCE = folder / "sandlot_guest", folder / "sandlot_protocol"
    mounts, hits = bundle.Bundle._mounts, bundle._mount(MOUNT_POINT, "bind", folder / "hits", "bind", "rw")
    bundle.Bundle._mounts = lambda self, guest, *rest: (
        mounts(self, guest, *rest) + [hits] * bool(guest and (guest / "sandlot_guest/hits.py").exists())
    )
    main(sys.argv[3:], "sandlot")


def collect(folder):
    from coverage import Coverage, CoverageData

    reached = defaultdict(set)
    for (source, lines), hit in zip(
        json.loads((folder / "places.json").read_text()), (folder / "hits").read_bytes(), strict=True
    ):
        reached[source].update(lines if hit else ())
    CoverageData(Coverage().get_option("run:data_file"), suffix="guest").add_lines(reached)


if __name__ == "__main__":
    {"prepare": prepare, "sandlot": sandlot, "collect": collect}[sys.argv[1]](Path(sys.argv[2]))
