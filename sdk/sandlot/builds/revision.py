"""A hash of a build's inputs. A snapshot that carries the same one need not be built again."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from sandlot.builds.archives import mode_of
from sandlot.builds.context import Context
from sandlot.builds.errors import blamed_on
from sandlot.builds.steps import Copy, Plan


def revision_of(plan: Plan, context: Context, options: object) -> str:
    """It reads every file that the build will copy, so it also finds a missing one before anything runs."""
    digest = hashlib.sha256(json.dumps([plan.image, plan.env, plan.workdir, options], sort_keys=True).encode())
    for step in plan.steps:
        digest.update(ascii((step.text, step.action)).encode())
        if isinstance(step.action, Copy) and not step.action.image:
            with blamed_on(step.place):
                for entry in _entries(step.action, context):
                    digest.update(ascii(entry).encode())
    return digest.hexdigest()


def _entries(copy: Copy, context: Context) -> Iterator[tuple[object, ...]]:
    for pattern in copy.sources:
        # With one of the image's own variables in it, it could be any file.
        for source in context.find("." if "$" in pattern else pattern):
            yield source.name, *_describe(source.path)
            if source.path.is_dir():
                for path in context.walk(source.path):
                    yield path.relative_to(source.path).as_posix(), *_describe(path)


def _describe(path: Path) -> tuple[object, ...]:
    if path.is_symlink():
        return "link", os.readlink(path)
    if path.is_dir():
        return "folder", mode_of(path.stat())
    with path.open("rb") as file:
        return "file", mode_of(path.stat()), hashlib.file_digest(file, "sha256").hexdigest()
