"""Turn a Dockerfile's instructions into steps by BuildKit's rules, and refuse what a build cannot do."""

import posixpath
import re
from collections.abc import Mapping

from e2b_dockerfile_utils import DockerfileHeredoc, ShellLex, chomp_heredoc_content, parse_heredoc
from e2b_dockerfile_utils import DockerfileInstruction as Instruction

from sandlot.builds import modes
from sandlot.builds.dockerfile import Dockerfile
from sandlot.builds.errors import BuildError, blamed_on
from sandlot.builds.steps import Action, Base, Copy, MakeFolder, Plan, Run, Step
from sandlot.models.images import ImageName

_DESCRIPTIONS = {"CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME"}
_FLAGS = {
    "FROM": {"platform"},
    "RUN": {"mount", "network"},
    "COPY": {"from", "chown", "chmod", "link"},
    "ADD": {"chown", "chmod", "link"},
}
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|git@", re.IGNORECASE)


def plan(dockerfile: Dockerfile, build_args: Mapping[str, str], base: Base | None = None) -> Plan:
    """Without `base`, a variable that the image may define stays as `$NAME`. Such a plan is for checks only."""
    return _Planner(dockerfile, build_args, base).plan()


class _Planner:
    def __init__(self, dockerfile: Dockerfile, build_args: Mapping[str, str], base: Base | None) -> None:
        self._dockerfile = dockerfile
        self._build_args = build_args
        self._base = base
        self._plan = Plan()
        self._global_args = {**_platform_args(base), **build_args}
        self._variables: dict[str, str] = {}
        self._unused_args = set(build_args) - set(_platform_args(base))
        self._cwd = base.workdir if base else "/"
        self._shell = ["/bin/sh", "-c"]
        self._stage: str | None = None

    def plan(self) -> Plan:
        for instruction in self._dockerfile.instructions:
            place = f"{self._dockerfile.path}, line {instruction.start_line}: {instruction.name}"
            with blamed_on(place):
                action = self._apply(instruction)
            if self._plan.image:
                text = " ".join([instruction.name, *instruction.original.split()[1:]])
                self._plan.steps.append(Step(place, text, action, _remark(instruction)))
        if not self._plan.image:
            raise BuildError(f"{self._dockerfile.path} has no FROM instruction.")
        if (user := self._plan.user) and user.partition(":")[0] not in ("root", "0"):
            self._plan.remarks.append(f"The last USER is {user}, but a snapshot does not keep its USER.")
        self._plan.remarks += [f"No ARG uses --build-arg {name}." for name in sorted(self._unused_args)]
        return self._plan

    def _apply(self, instruction: Instruction) -> Action | None:
        name, args = instruction.name, instruction.args
        if not self._plan.image and name not in ("ARG", "FROM"):
            raise BuildError("only ARG may come before FROM.")
        if name in ("CMD", "ENTRYPOINT"):
            words = args if instruction.json or not args else [*self._shell, args[0]]
            setattr(self._plan, "command" if name == "CMD" else "entrypoint", words)
        if name in _DESCRIPTIONS:
            return None
        if name == "ONBUILD":
            raise BuildError("it is not supported, since a snapshot cannot be another build's FROM. Remove it.")
        if not args:
            raise BuildError("it needs an argument.")
        flags = _flags(instruction)
        match name:
            case "RUN":
                return self._run(instruction)
            case "COPY" | "ADD":
                return self._copy(instruction, flags)
            case "WORKDIR":
                self._cwd = self._plan.workdir = self._absolute(self._expand(args[0]))
                return MakeFolder(self._cwd, self._plan.user)
            case "FROM":
                self._from(args, flags.get("platform", ""))
            case "ARG":
                for declaration in args:
                    self._arg(declaration)
            case "ENV":
                self._env(args)
            case "USER":
                self._plan.user = self._expand(args[0]) or None
            case "SHELL" if instruction.json:
                self._shell = args
            case "SHELL":
                raise BuildError('write it as JSON, such as ["/bin/bash", "-c"].')
            case _:
                raise BuildError("it is not supported.")
        return None

    def _from(self, args: list[str], platform: str) -> None:
        if self._plan.image:
            raise BuildError("a build has only one stage. Run the first stage's commands in the last one.")
        if len(args) != 1 and (len(args) != 3 or args[1].upper() != "AS"):
            raise BuildError("write FROM IMAGE, or FROM IMAGE AS NAME.")
        if (image := self._image(args[0])) == "scratch":
            raise BuildError("scratch is not supported. Start from a small image, such as busybox.")
        if self._base:
            check_platform(self._expand(platform), self._base.machine)
        self._plan.image = image
        self._stage = args[2].lower() if args[1:] else None

    def _image(self, word: str) -> str:
        image = self._expand(word)
        if not image or "$" in image:
            raise BuildError(f"{word} has no value yet. Declare it with ARG, and give it a default or a --build-arg.")
        ImageName.parse(image)
        return image

    def _other_image(self, word: str) -> str:
        if not word or word.isdecimal() or word.lower() == self._stage:
            raise BuildError("--from must name an image, since a build has only one stage.")
        return self._image(word)

    def _arg(self, declaration: str) -> None:
        name, has_default, default = declaration.partition("=")
        if not name:
            raise BuildError("write ARG NAME, or ARG NAME=DEFAULT.")
        self._unused_args.discard(name)
        scope = self._variables if self._plan.image else self._global_args
        if has_default and name not in self._build_args:
            scope[name] = self._expand(default)
        elif name in self._global_args:
            scope[name] = self._global_args[name]

    def _env(self, args: list[str]) -> None:
        """Every value on a line sees the variables as they were before that line."""
        added = {self._expand(name): self._expand(value) for name, value in zip(args[::3], args[1::3], strict=True)}
        if "" in added:
            raise BuildError("write ENV NAME=VALUE.")
        self._variables |= added
        self._plan.env |= added

    def _run(self, instruction: Instruction) -> Run:
        for flag in instruction.flags:
            _check_run_flag(flag)
        command, script = instruction.args, None
        if not instruction.json:
            line, heredocs = instruction.args[0], instruction.heredocs
            if len(heredocs) == 1 and parse_heredoc(line):
                line = _content(heredocs[0])
                script = line if line.startswith("#!") else None
            elif heredocs:
                line += "\n" + "".join(f"{heredoc.content}{heredoc.name}\n" for heredoc in heredocs)
            command = self._shell if script else [*self._shell, line]
        return Run(command, dict(self._variables), self._cwd, self._plan.user, script)

    def _copy(self, instruction: Instruction, flags: Mapping[str, str]) -> Copy:
        *words, last = instruction.args
        if not words or parse_heredoc(last):
            raise BuildError("it needs a source and a destination.")
        sources = [self._expand(word) for word in words if instruction.json or not parse_heredoc(word)]
        if remote := next(filter(_REMOTE.match, sources), None):
            raise BuildError(f"{remote} is not a local file. Fetch it with RUN, and --allow its host.")
        heredocs = {
            heredoc.name: self._expand(_content(heredoc), keep_quotes=True) if heredoc.expand else _content(heredoc)
            for heredoc in instruction.heredocs
        }
        destination = self._expand(last)
        is_folder = posixpath.basename(destination) in ("", ".", "..")
        return Copy(
            sources,
            heredocs,
            self._absolute(destination).rstrip("/") + "/" * is_folder,
            owner=self._expand(flags.get("chown", "")) or None,
            mode=self._mode(self._expand(flags.get("chmod", ""))),
            unpacks=instruction.name == "ADD",
            image=self._other_image(flags["from"]) if "from" in flags else None,
        )

    def _mode(self, text: str) -> str | None:
        if not text or ("$" in text and not self._base):
            return None
        if not modes.is_valid(text):
            raise BuildError(f"--chmod={text} is not supported. Write a mode such as 755 or u+x.")
        return text

    def _absolute(self, path: str) -> str:
        return posixpath.normpath("/" + posixpath.join(self._cwd, path).lstrip("/"))

    def _expand(self, word: str, *, keep_quotes: bool = False) -> str:
        if not self._plan.image:
            known, is_complete = self._global_args, True
        else:
            known, is_complete = (self._base.env if self._base else {}) | self._variables, bool(self._base)
        escape = self._dockerfile.escape
        lexer = ShellLex(escape, skip_process_quotes=keep_quotes, env=known, skip_unset_env=not is_complete)
        return lexer.process_word(word)


def _flags(instruction: Instruction) -> dict[str, str]:
    flags = {name: value for name, _, value in (flag.removeprefix("--").partition("=") for flag in instruction.flags)}
    if unknown := sorted(set(flags) - _FLAGS.get(instruction.name, set())):
        raise BuildError(f"--{unknown[0]} is not supported.")
    return flags


def _check_run_flag(flag: str) -> None:
    name, _, value = flag.lower().partition("=")
    if name == "--network" and value != "default":
        raise BuildError(f"{flag} is not supported. Every step has the network that --allow gives the build.")
    options = value.split(",")
    if name == "--mount" and ("type=cache" not in options or any(each.startswith("from=") for each in options)):
        raise BuildError(f"{flag} is not supported. Use COPY for files, and --secret for secrets.")


def _remark(instruction: Instruction) -> str | None:
    if instruction.name in _DESCRIPTIONS:
        return f"{instruction.name} has no effect on a snapshot."
    if any(flag.startswith("--mount") for flag in instruction.flags):
        return "The cache mount has no effect: what is written there stays in the snapshot."
    return None


def _content(heredoc: DockerfileHeredoc) -> str:
    return chomp_heredoc_content(heredoc.content) if heredoc.chomp else heredoc.content


def check_platform(platform: str, machine: str) -> None:
    wanted = platform.lower().removeprefix("linux").strip("/").partition("/")[0]
    if wanted and _architecture(wanted) != _architecture(machine):
        raise BuildError(f"it asks for {platform}, but sandboxes run on linux/{_architecture(machine)}.")


def _architecture(machine: str) -> str:
    return _ARCHITECTURES.get(machine, machine)


def _platform_args(base: Base | None) -> dict[str, str]:
    """The ARGs that BuildKit defines by itself."""
    architecture = _architecture(base.machine) if base else "$TARGETARCH"
    values = {"PLATFORM": f"linux/{architecture}", "OS": "linux", "ARCH": architecture, "VARIANT": ""}
    return {f"{side}{name}": value for side in ("BUILD", "TARGET") for name, value in values.items()}
