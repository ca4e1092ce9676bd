"""Which files a build takes from its folder, and which changes make it run again."""

import io
import os
import tarfile

import pytest

from sandlot.builds import archives
from sandlot.builds.context import Context
from sandlot.builds.dockerfile import Dockerfile
from sandlot.builds.errors import BuildError
from sandlot.builds.planner import plan
from sandlot.builds.revision import revision_of
from sandlot.builds.steps import Copy


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "context"
    for name in ("Dockerfile", ".hidden", "a.log", "a.txt", "src/b.log", "src/b.txt", "cache/deep/keep", "cache/x/y"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("FROM debian\n")
    (tmp_path / "private").write_text("private")
    return folder


def context_of(folder):
    return Context(folder, Dockerfile.read(folder / "Dockerfile").ignore_rules(folder))


def packed(folder, source, **options):
    context, output = context_of(folder), io.BytesIO()
    archives.pack(output, context, Copy([source], {}, "/", **options), context.find(source), None)
    with tarfile.open(fileobj=io.BytesIO(output.getvalue())) as archive:
        return {member.name: member for member in archive}


def test_dockerignore_has_dockers_rules_however_it_was_saved(folder):
    rules = "\ufeff*.log\r\n# A comment.\r\n\r\n /cache/ \r\n!**/keep\r\n.*\r\nDockerfile"
    (folder / ".dockerignore").write_bytes(rules.encode())
    kept = ["a.txt", "cache", "cache/deep", "cache/deep/keep", "src", "src/b.log", "src/b.txt"]
    assert list(packed(folder, ".")) == kept
    with pytest.raises(BuildError, match=r"a\.log is left out of the context by \.dockerignore"):
        packed(folder, "a.log")

    (folder / "Dockerfile.dockerignore").write_text("*\n!a.log")
    assert list(packed(folder, ".")) == ["a.log"]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("*.txt", ["a.txt"]),
        ("*/?.[^l]*", ["b.txt"]),
        ("*den", [".hidden"]),
        ("./src/", ["b.log", "b.txt"]),
        ("../a.txt", ["a.txt"]),
        ("/src/b.txt", ["b.txt"]),
        ("optional*", []),
    ],
)
def test_sources_are_patterns_under_the_context(folder, source, names):
    assert list(packed(folder, source)) == names


def test_links_are_kept_in_a_folder_and_followed_only_inside_the_context(folder):
    (folder / "src/out").symlink_to("../..")
    (folder / "alias").symlink_to("a.txt")
    (folder / "sly").symlink_to("a.log")
    (folder / ".dockerignore").write_text("a.log")
    os.mkfifo(folder / "src/pipe")

    assert {name: each.linkname for name, each in packed(folder, "src").items()} == {
        "b.log": "",
        "b.txt": "",
        "out": "../..",
    }
    assert packed(folder, "alias")["alias"].isreg()
    for source in ("src/out", "src/out/private", "src/*/private", "../private", "sly"):
        with pytest.raises(BuildError, match=r"(outside|not in) the context"):
            packed(folder, source)


@pytest.mark.parametrize(
    ("change", "of_folder", "of_file"),
    [("4750", 0o4750, 0o4750), ("+x", 0o711, 0o751), ("u=rwX,go=rX", 0o755, 0o644), ("a-w,o+r", 0o504, 0o444)],
)
def test_chmod_is_octal_or_symbolic(folder, change, of_folder, of_file):
    (folder / "cache/x").chmod(0o700)
    (folder / "cache/x/y").chmod(0o640)
    members = packed(folder, "cache", mode=change)
    assert (members["x"].mode, members["x/y"].mode) == (of_folder, of_file)


def test_add_unpacks_by_content_and_names_a_damaged_archive(folder):
    (folder / "noise").write_bytes(os.urandom(100_000))
    with tarfile.open(folder / "bundle", "w:gz") as archive:
        archive.add(folder / "noise", "inner/noise")
    (folder / "zeros.tar").write_bytes(bytes(2048))
    (folder / "cut.tgz").write_bytes((folder / "bundle").read_bytes()[:50_000])

    assert list(packed(folder, "bundle", unpacks=True)) == ["inner/noise"]
    assert list(packed(folder, "bundle")) == ["bundle"]
    assert list(packed(folder, "zeros.tar", unpacks=True)) == ["zeros.tar"]
    with pytest.raises(BuildError, match=r"cut\.tgz is damaged"):
        packed(folder, "cut.tgz", unpacks=True)


def revision(folder, text="FROM debian\nARG A\nCOPY src /src\nRUN make", **build_args):
    (folder / "Dockerfile").write_text(text)
    return revision_of(plan(Dockerfile.read(folder / "Dockerfile"), build_args), context_of(folder), None)


def test_the_revision_changes_with_what_the_build_uses_and_with_nothing_else(folder):
    seen = [revision(folder)]
    (folder / "a.txt").write_text("unused")
    os.utime(folder / "src/b.txt", (0, 0))
    assert revision(folder, "# Why.\r\nfrom debian\r\nARG A\r\nCOPY src /src\r\nRUN make\r\n") == seen[0]

    for change in (
        lambda: (folder / "src/b.txt").write_text("new"),
        lambda: (folder / "src/b.txt").chmod(0o700),
        lambda: (folder / "src/b.txt").rename(folder / "src/c.txt"),
        lambda: (folder / "src/empty").mkdir(),
        lambda: (folder / ".dockerignore").write_text("**/*.log"),
    ):
        change()
        seen.append(revision(folder))
    seen.append(revision(folder, A="1"))
    assert len(set(seen)) == len(seen)


def test_a_source_that_the_image_names_could_be_any_file(folder):
    before = revision(folder, "FROM debian\nCOPY a.$KIND /")
    (folder / "a.txt").write_text("new")
    assert revision(folder, "FROM debian\nCOPY a.$KIND /") != before


def test_a_missing_source_is_named_with_its_line(folder):
    with pytest.raises(BuildError, match="line 2: COPY: absent is not in the context"):
        revision(folder, "FROM debian\nCOPY absent /")
