import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlot import ConflictError, FileKindError, FileMissingError, FilePermissionError, InvalidRequestError
from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

TREE = r"""
mkdir -p project/{src/deep,.git,node_modules} && cd project
printf 'import os\r\nTODO: one\n' > src/a.py
printf 'todo two' > src/deep/b.py
echo TODO | tee README.md .git/c.py node_modules/d.py
printf 'TODO\0' > binary
ln -s .. src/loop
mkfifo pipe
"""


@pytest.fixture(scope="module")
def project(box):
    assert box.exec(TREE).ok
    yield "/workspace/project"
    box.files.delete("project", recursive=True)


@pytest.fixture
def path():
    return f"scratch/{uuid.uuid4().hex}"


def names(found):
    return [each.path.removeprefix("/workspace/project/") for each in found]


def test_a_listing_has_a_depth_and_a_limit(box, project):
    assert names(box.files.list(project)) == [".git", "README.md", "binary", "node_modules", "pipe", "src"]
    assert names(box.files.list("project/src/", depth=2)) == ["src/a.py", "src/deep", "src/deep/b.py", "src/loop"]
    assert ".git" not in names(box.files.list(project, hidden=False))
    assert [box.files.list(project, limit=limit).truncated for limit in (5, 6)] == [True, False]
    with pytest.raises(FileKindError, match="README"):
        box.files.list("project/README.md")


def test_stat_describes_the_entry_itself(box, project):
    file, link = box.files.stat("project/README.md"), box.files.stat("project/src/loop")
    assert (file.path, file.name, file.kind, file.size) == (f"{project}/README.md", "README.md", "file", 5)
    assert (link.kind, link.target) == ("link", "..")
    assert (box.files.exists("project/pipe"), box.files.exists("project/absent")) == (True, False)


def test_a_name_that_is_not_utf8_does_not_spoil_a_listing(box, path):
    box.exec(rf"mkdir -p {path}; touch {path}/$'a\xff'")
    assert [entry.name for entry in box.files.list(path)] == ["a\ufffd"]


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("*.md", {}, ["README.md"]),
        ("**/*.py", {"exclude": ["node_*"]}, ["src/a.py", "src/deep/b.py"]),
        ("**/c.py", {"hidden": True}, [".git/c.py"]),
        ("{src,.git}/*.{py,md}", {}, [".git/c.py", "src/a.py"]),
        ("src/**", {}, ["src/a.py", "src/deep", "src/deep/b.py", "src/loop"]),
        ("/workspace/project/s?c/a.py", {}, ["src/a.py"]),
        ("absent/*", {}, []),
    ],
)
def test_glob(box, project, pattern, options, expected):
    assert names(box.files.glob(pattern, project, **options)) == expected


def test_search_gives_lines_of_text_files(box, project):
    found = box.files.search("^todo", project, glob="*.py", ignore_case=True, exclude=["node_modules"])
    assert [(match.line, match.text) for match in found] == [(2, "TODO: one"), (1, "todo two")]
    assert not found.truncated
    assert names(box.files.search("TODO", project)) == ["README.md", "node_modules/d.py", "src/a.py"]
    assert names(box.files.search("os$", "project/src/a.py")) == ["src/a.py"]
    assert box.files.search("TODO", project, limit=1).truncated


def test_search_refuses_what_it_cannot_do(box, project):
    with pytest.raises(InvalidRequestError, match="unterminated"):
        box.files.search("(", project)
    with pytest.raises(FileKindError, match="pipe"):
        box.files.search("a", "project/pipe")


def test_a_slow_search_ends_with_what_it_found(box, path):
    box.files.write(path, "aa\n" + "a" * 80 + "b\n")
    found = box.files.search("(a+)+$", path, timeout=2)
    assert ([match.line for match in found], found.truncated) == ([1], True)
    wait_until(lambda: not is_running(box, "search_worker"), "the search to be killed")


def test_replace_needs_exactly_one_place_or_all(box, path):
    box.files.write(path, b"\xff one\r\ntwo two\n")
    box.exec(["chmod", "750", path])
    with pytest.raises(ConflictError, match="2 times"):
        box.files.replace(path, "two", "2")
    with pytest.raises(ConflictError, match="does not hold"):
        box.files.replace(path, "three", "3")
    assert box.files.replace(path, "one", "é").count == 1
    assert box.files.replace(path, "two", "", all=True).to_json() == {"count": 2, "line": 2}
    assert (box.files.read(path), box.files.stat(path).mode) == (b"\xff \xc3\xa9\r\n \n", 0o750)


def test_edits_at_once_all_hold(box, path):
    box.files.write(path, "abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda letter: box.files.replace(path, letter, letter.upper()), "abcdefgh"))
    assert box.files.read(path) == b"ABCDEFGH"


def test_append_adds_to_the_end(box, path):
    for text in ("a", "b"):
        box.files.write(path, text, append=True)
    assert box.files.read(path) == b"ab"


def test_move_overwrites_only_when_asked_and_crosses_disks(box, path):
    box.files.write(f"{path}/a", "a")
    box.files.write(f"{path}/b", "b")
    with pytest.raises(FileKindError, match="/b: File exists"):
        box.files.move(f"{path}/a", f"{path}/b")
    box.files.move(f"{path}/a", f"{path}/b", overwrite=True)
    with pytest.raises(InvalidRequestError, match="into itself"):
        box.files.move(path, f"{path}/inner")
    assert box.files.move(path, f"/tmp/{path}").kind == "folder"
    assert box.files.read(f"/tmp/{path}/b") == b"a"
    with pytest.raises(FileMissingError, match=os.path.basename(path)):
        box.files.move(path, "anywhere")


def test_mkdir_makes_parents_and_can_be_repeated(box, path):
    assert [box.files.mkdir(f"{path}/a/b").kind for _ in range(2)] == ["folder", "folder"]
    with pytest.raises(FilePermissionError, match="/etc/mine"):
        box.files.mkdir("/etc/mine")


def test_queries_are_camel_case_and_checked(gateway, box, project):
    route, query = f"/sandboxes/{box.name}/files/search", {"pattern": "IMPORT", "path": project}
    assert success(gateway.http.get(route, params={**query, "ignoreCase": True}))["matches"][0]["line"] == 1
    assert "colour" in problem(gateway.http.get(route, params={**query, "colour": 1}), 422)
