"""`sandlot build`, on an image that has only BusyBox."""

import hashlib
import random
import signal
import subprocess
import tarfile
import uuid

import pytest

from sandlot import Sandbox
from support.fixtures.gateway import SANDLOT
from support.images import entry, folder, hard_link, image, layer, symlink

DOCKERFILE = """\
ARG BASE
FROM $BASE AS only
ARG WHO=nobody
ENV PATH=/opt/bin:$PATH SAID="$GREETING $WHO"
RUN echo 'app:x:1234:99::/home/app:/bin/sh' >> /etc/passwd && pwd > /began && ln -s /etc /settings
COPY --chmod=+x greet /opt/bin/
COPY --chown=app tree /srv/tree
COPY tree/*.txt /settings
ADD bundle.tgz /srv/
COPY --chown=7 <<END renamed
$SAID
END
USER app
WORKDIR /srv/work
RUN <<END
#!/bin/sh
greet > greeted
echo "$WHO ran as $(id -u)"
END
CMD ["greet"]
"""


@pytest.fixture
def name(gateway):
    yield (name := f"built-{uuid.uuid4().hex[:8]}")
    gateway.http.delete(f"/snapshots/{name}")


@pytest.fixture
def argv(name, reachable_registry, tmp_path):
    base = reachable_registry.image("busybox")
    return [SANDLOT, "build", "--name", name, "--build-arg", f"BASE={base}", str(tmp_path)]


@pytest.fixture
def build(gateway, argv):
    def build(*options, status=0):
        done = subprocess.run([*argv, *options], env=gateway.env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return build


@pytest.mark.thorough_on_cluster
def test_a_dockerfile_becomes_a_snapshot_that_sandboxes_start_from(gateway, build, name, tmp_path):
    files = {"Dockerfile": DOCKERFILE, ".dockerignore": "**/*.log", "greet": '#!/bin/sh\necho "$SAID"\n'}
    (tmp_path / "tree").mkdir()
    for path, text in (files | {"tree/é.txt": "text\n", "tree/left.log": ""}).items():
        (tmp_path / path).write_text(text)
    (tmp_path / "tree/é.txt").chmod(0o640)
    (tmp_path / "tree/link").symlink_to("/began")
    with tarfile.open(tmp_path / "bundle.tgz", "w:gz") as archive:
        archive.add(tmp_path / "tree/é.txt", f"unpacked/{'long' * 40}")

    done = build("--build-arg", "WHO=world")

    assert done.stdout == f"{name}\n"
    for said in ("[4/13] RUN echo", "world ran as 1234\n", "CMD has no effect", "The last USER is app"):
        assert said in done.stderr
    with gateway.create(snapshot=name) as box:
        assert box.exec('echo "$(id -u) $PWD [$WHO]"; greet').stdout == "0 /srv/work []\nhello world\n"
        read = box.exec(
            "cat greeted /app/renamed /srv/tree/link /etc/é.txt /srv/unpacked/*long; ls -A /tmp | grep -vx .sandlot"
        )
        assert read.stdout == "hello world\nhello world\n/app\ntext\ntext\n"
        assert box.exec("stat -c '%n %u:%g %a' /srv/tree /srv/tree/* /app/renamed .").stdout.splitlines() == [
            "/srv/tree 1234:99 755",
            "/srv/tree/link 1234:99 777",
            "/srv/tree/é.txt 1234:99 640",
            "/app/renamed 7:7 644",
            ". 1234:99 755",
        ]
    (tmp_path / "tree/left.log").write_text("changed")
    assert "Nothing has changed" in build("--build-arg", "WHO=world").stderr


@pytest.mark.thorough_on_cluster
def test_files_are_copied_from_images_that_have_no_shell(gateway, build, name, reachable_registry, tmp_path):
    program = random.randbytes(12_000_000)
    reachable_registry.push("lone:1", image(layer(entry("uv", program, mode=0o755)), env=()))
    files = layer(
        folder("kit", mode=0o700),
        entry("kit/a b.txt", "a\n", mode=0o640, uid=5, gid=6),
        hard_link("kit/same.txt", "kit/a b.txt", mode=0o640, uid=5, gid=6),
        folder("kit/empty"),
        symlink("kit/link", "/uv"),
        symlink("alias", "/kit/a b.txt"),
    )
    kit = reachable_registry.push("kit:1", image(files, workdir="/kit"))
    dockerfile = tmp_path / "Dockerfile"
    dockerfile.write_text(f"""ARG BASE
FROM $BASE
ARG TAG=1
COPY --from={reachable_registry.address}/lone:$TAG /uv /usr/local/bin/tool
COPY --from={kit} kit /out/whole
COPY --from={kit} --chown=7:8 --chmod=600 /kit/a*.txt alias /none* /out/some/
""")

    build()

    with gateway.create(snapshot=name) as box:
        assert box.exec("sha256sum < /usr/local/bin/tool").stdout.split()[0] == hashlib.sha256(program).hexdigest()
        listed = box.exec(
            "cd /out; stat -c '%n %u:%g %a' /usr/local/bin/tool whole */*; readlink whole/link; cat some/*"
        )
        assert listed.stdout.splitlines() == [
            "/usr/local/bin/tool 0:0 755",
            "whole 0:0 755",
            "some/a b.txt 7:8 600",
            "some/alias 7:8 600",
            "whole/a b.txt 5:6 640",
            "whole/empty 0:0 755",
            "whole/link 0:0 777",
            "whole/same.txt 5:6 640",
            *("/uv", "a", "a"),
        ]
    dockerfile.write_text(dockerfile.read_text().replace(" /uv ", " /gone "))
    assert "line 4: COPY: /gone is not in " in build(status=1).stderr
    assert build("--memory", "1TB", status=1).stderr.startswith('sandlot: The template "python" allows memory up to')
    assert [box for box in Sandbox.list(**gateway.access) if "/lone:" in (box.info.image or "")] == []


@pytest.mark.thorough_on_cluster
def test_a_failed_or_interrupted_build_leaves_the_older_snapshot_and_no_sandbox(gateway, build, argv, name, tmp_path):
    def write(command):
        (tmp_path / "Dockerfile").write_text(f"ARG BASE\nFROM $BASE\nRUN {command}\n")

    def stored():
        return Sandbox.get_snapshot(name, **gateway.access)

    write("true")
    build("-e", f"MARK={name}")
    older = stored()

    write("echo cause >&2; exit 3")
    failed = build("-e", f"MARK={name}", status=1)
    assert failed.stderr.endswith(f"cause\nsandlot: {tmp_path}/Dockerfile, line 3: RUN: it exited with status 3.\n")

    write("echo waiting; sleep 600")
    with subprocess.Popen([*argv, "-e", f"MARK={name}"], env=gateway.env, stderr=subprocess.PIPE) as client:
        assert b"waiting\n" in client.stderr
        client.send_signal(signal.SIGINT)
        assert client.wait() == -signal.SIGINT

    assert stored() == older
    assert [box for box in Sandbox.list(**gateway.access) if box.info.env.get("MARK") == name] == []
