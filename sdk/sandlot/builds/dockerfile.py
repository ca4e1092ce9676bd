"""Read a Dockerfile, and the .dockerignore that goes with it."""

from dataclasses import dataclass
from pathlib import Path

from e2b_dockerfile_utils import DockerfileInstruction, DockerfileSyntaxError, PatternMatcher, parse_dockerfile_ast

from sandlot.builds.errors import BuildError, blamed_on


@dataclass(frozen=True)
class Dockerfile:
    path: Path
    instructions: list[DockerfileInstruction]
    escape: str

    @classmethod
    def read(cls, path: Path) -> "Dockerfile":
        try:
            parsed = parse_dockerfile_ast(_read_text(path))
        except DockerfileSyntaxError as error:
            raise BuildError(f"{path}, line {error.line}: {str(error).partition(': ')[2]}") from None
        return cls(path, parsed.instructions, parsed.escape_token)

    def ignore_rules(self, folder: Path) -> PatternMatcher:
        """As in Docker, NAME.dockerignore beside the Dockerfile comes before the context's own."""
        for path in (self.path.with_name(f"{self.path.name}.dockerignore"), folder / ".dockerignore"):
            if path.is_file():
                lines = _read_text(path).split("\n")
                with blamed_on(str(path)):
                    return PatternMatcher(lines)
        return PatternMatcher([])


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BuildError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise BuildError(f"Cannot read {path}: {error.strerror}.") from None
