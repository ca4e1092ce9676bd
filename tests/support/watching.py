"""What a watch shows, on any gVisor."""

import itertools
import uuid


def changes_from(box, watch, script):
    """The type and name of each change up to the script's end, with no repeats."""
    mark = f"mark-{uuid.uuid4().hex}"
    done = box.exec(f"set -e; {script}; ln -s . {mark}", cwd=watch.path)
    assert done.ok, done.stderr
    changes = itertools.takewhile(lambda change: change.name != mark, iter(lambda: watch.read(timeout=60), None))
    found = ((change.type, change.name) for change in changes if not change.name.startswith("mark-"))
    return [change for change, _ in itertools.groupby(found)]


def assert_shows_each_kind_of_change(box, folder):
    with box.files.watch(folder, recursive=True) as watch:
        box.files.write(f"{folder}/f", "one")
        assert changes_from(box, watch, "true") == [("create", "f"), ("write", "f")]
        box.files.write(f"{folder}/f", "two")
        box.files.replace(f"{folder}/f", "two", "three")
        box.files.write(f"{folder}/f", "four", append=True)
        assert changes_from(box, watch, "true") == [("write", "f")]
        assert changes_from(box, watch, ": > f") == [("write", "f")]
        assert changes_from(box, watch, "chmod 600 f; mv f g; rm g; mkdir d") == [
            ("chmod", "f"),
            ("rename", "f"),
            ("create", "g"),
            ("remove", "g"),
            ("create", "d"),
        ]
        assert changes_from(box, watch, "echo > d/f; rm -r d") == [
            ("create", "d/f"),
            ("write", "d/f"),
            ("remove", "d/f"),
            ("remove", "d"),
        ]
