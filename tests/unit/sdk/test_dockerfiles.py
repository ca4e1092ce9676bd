"""From a Dockerfile's text to the steps of a build."""

import pytest

from sandlot.builds.dockerfile import Dockerfile
from sandlot.builds.errors import BuildError
from sandlot.builds.planner import plan
from sandlot.builds.steps import Base, Copy, MakeFolder, Run

BASE = Base(env={"PATH": "/bin"}, workdir="/start", machine="x86_64")
SH = ["/bin/sh", "-c"]
CLEAN = 'FROM debian\nENV A="b c"\nRUN one && two\nCOPY <<END /x\ntext\nEND\n'


@pytest.fixture
def planned(tmp_path):
    def planned(text, base=BASE, **build_args):
        path = tmp_path / "Dockerfile"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return plan(Dockerfile.read(path), build_args, base)

    return planned


def actions(made):
    return [step.action for step in made.steps if step.action]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("FROM", "from").replace("RUN", "  run\t").replace('A="b c"', "A b c").rstrip(),
        "# syntax=docker/dockerfile:1\n" + CLEAN.replace("&& ", "\\  \n  # Why.\n\n&& "),
        "\ufeff# escape=`\r\n" + CLEAN.replace("&& ", "`\r\n&& "),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_steps(planned, saved):
    assert planned(saved).image == "debian"
    assert actions(planned(saved)) == actions(planned(CLEAN))


def test_variables_follow_dockers_scopes_and_only_env_is_kept(planned):
    made = planned(
        """
        ARG TAG=11 HIDDEN=h
        FROM --platform=$BUILDPLATFORM debian:${TAG} AS base
        ARG TAG TARGETARCH GIVEN=default UNSET
        ENV A=1
        ENV A=2 B=$A PATH=/opt/$TAG:$PATH C="${HIDDEN:-none} ${GIVEN%n}" D='$A' E=\\$A$UNSET
        RUN echo $A
        """,
        TAG="12",
        GIVEN="given",
        TYPO="1",
    )
    assert made.image == "debian:12"
    assert made.env == {"A": "2", "B": "1", "PATH": "/opt/12:/bin", "C": "none give", "D": "$A", "E": "$A"}
    arguments = {"TAG": "12", "TARGETARCH": "amd64", "GIVEN": "given"}
    assert actions(made) == [Run([*SH, "echo $A"], arguments | made.env, "/start", None)]
    assert made.remarks == ["No ARG uses --build-arg TYPO."]


def test_workdir_user_and_shell_hold_for_later_steps(planned):
    made = planned(
        """
        FROM debian
        USER app
        WORKDIR a/../b/
        SHELL ["/bin/bash", "-ec"]
        RUN --mount=type=cache,target=/c make
        RUN ["echo", "$A"]
        COPY --chown=app:app --chmod=0750 --link ["x y", "z", "."]
        ADD x.tar /
        CMD ["serve"]
        """
    )
    assert actions(made) == [
        MakeFolder("/start/b", "app"),
        Run(["/bin/bash", "-ec", "make"], {}, "/start/b", "app"),
        Run(["echo", "$A"], {}, "/start/b", "app"),
        Copy(["x y", "z"], {}, "/start/b/", "app:app", "0750"),
        Copy(["x.tar"], {}, "/", unpacks=True),
    ]
    assert made.workdir == "/start/b"
    assert made.steps[-1].remark == "CMD has no effect on a snapshot."
    assert made.remarks == ["The last USER is app, but a snapshot does not keep its USER."]


def test_heredocs_are_scripts_programs_input_or_files(planned):
    script, program, fed, files = actions(
        planned(
            "FROM debian\n"
            "RUN <<-END\n\ta $PATH\n\tb\n\tEND\n"
            "RUN <<END\n#!/bin/awk -f\nEND\n"
            "RUN cat <<'END' > x\n# $PATH\nEND\n"
            "COPY <<one <<'two' /d/\n'$PATH'\none\n$PATH\ntwo\n"
        )
    )
    assert script.command == [*SH, "a $PATH\nb\n"]
    assert (program.command, program.script) == (SH, "#!/bin/awk -f\n")
    assert fed.command == [*SH, "cat <<'END' > x\n# $PATH\nEND\n"]
    assert files == Copy([], {"one": "'/bin'\n", "two": "$PATH\n"}, "/d/")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("FROM alpine", "FROM: a build has only one stage"),
        ("COPY --from=0 a b", "COPY: --from must name an image"),
        ("COPY --from=uv:$UNSET a b", "COPY: uv:$UNSET has no value yet"),
        ("ADD --from=uv a b", "ADD: --from is not supported"),
        ("COPY --parents a b", "COPY: --parents is not supported"),
        ("COPY --chmod=rwx a b", "COPY: --chmod=rwx is not supported"),
        ("COPY a", "COPY: it needs a source and a destination"),
        ("ADD https://example.com/a /a", "ADD: https://example.com/a is not a local file"),
        ("ADD git@example.com:a.git /a", "ADD: git@example.com:a.git is not a local file"),
        ("RUN --mount=type=secret,id=a --mount=type=cache,target=/c a", "RUN: --mount=type=secret,id=a is not"),
        ("RUN --mount=type=cache,from=b,target=/c a", "RUN: --mount=type=cache,from=b,target=/c is not"),
        ("RUN --network=none a", "RUN: --network=none is not supported"),
        ("RUN <<END\na", "unterminated heredoc"),
        ("ONBUILD RUN a", "ONBUILD: it is not supported"),
        ("SHELL bash -c", "SHELL: write it as JSON"),
        ("WORKDIR", "WORKDIR: it needs an argument"),
        ("ENV A=${B", "ENV: failed to process"),
        ("RUNN a", "unknown instruction: RUNN"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name_and_line_with_no_sandbox(planned, line, said):
    with pytest.raises(BuildError) as refusal:
        planned(f"FROM debian\n\n{line}\n", base=None)
    assert f"Dockerfile, line 3: {said}" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Nothing.\n", "has no FROM"),
        ("RUN a\nFROM debian", "line 1: RUN: only ARG may come before FROM"),
        ("FROM scratch", "line 1: FROM: scratch is not supported"),
        ("ARG BASE\nFROM $BASE", r"line 2: FROM: \$BASE has no value yet"),
        ("FROM debian:", "line 1: FROM: 'debian:' is not the name of an image"),
        ("FROM --platform=linux/arm64/v8 debian", "asks for linux/arm64/v8, but sandboxes run on linux/amd64"),
        ("FROM debian\n# café".encode("latin-1"), "line 2: this is not UTF-8"),
    ],
)
def test_a_file_with_no_usable_start_is_refused(planned, text, said):
    with pytest.raises(BuildError, match=said):
        planned(text)


def test_the_images_own_variables_do_not_fail_the_first_check(planned):
    text = "FROM --platform=linux/x86_64 debian\nWORKDIR ${PATH:?}\nCOPY --chmod=${MODE:-700} a ."
    assert planned(text, base=None).image == "debian"
    assert actions(planned(text))[-1] == Copy(["a"], {}, "/bin/", mode="700")
