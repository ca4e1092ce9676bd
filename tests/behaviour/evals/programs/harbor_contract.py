"""Use the environment as Harbor's trials and agents do. It keeps one sandbox and two snapshots."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from sandlot import AsyncSandbox
from sandlot.harbor import SandlotEnvironment

IMAGE, TASK = sys.argv[1], os.environ["TASK"]


def environment(folder, files, job="job", options=None, **settings):
    Path(folder).mkdir(exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text)
    paths, config = TrialPaths(Path(job, "trial")), EnvironmentConfig(**settings)
    return SandlotEnvironment(Path(folder), TASK, folder, paths, config, **options or {})


async def an_image():
    settings = {"workdir": "/work", "env": {"A": "task"}, "cpus": 0.5, "memory_mb": 200, "storage_mb": 100}
    env = environment("image", {"loose": "uploaded"}, docker_image=IMAGE, **settings)
    await env.start(force_build=True)
    [box] = await AsyncSandbox.list(labels={"task": TASK, "session": "image"})
    assert box.info.resources.items() >= {"cpu": "0.5", "memory": "200Mi", "disk": "100Mi"}.items(), box.info
    assert (box.info.network.allow, box.info.network.packages, box.info.env) == (["*"], True, {})

    shown = []

    async def show(text, stream):
        shown.append((stream, text))

    with env.scoped_output_callback(show):
        done = await env.exec("echo $(id -u) $PWD $A $B; printf é >&2; exit 3", env={"B": "call"}, user=7)
    assert (done.stdout, done.stderr, done.return_code) == ("7 /work task call\n", "é", 3)
    assert sorted(shown) == [("stderr", "é"), ("stdout", done.stdout)]
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        await env.exec("sleep 600", timeout_sec=1)

    Path("tree/empty").mkdir(parents=True)
    Path("tree/run").write_text("#!/bin/sh\necho ran")
    Path("tree/run").chmod(0o755)
    await env.upload_dir("tree", "/work")
    await env.upload_file("tree/run", "/new/folder/renamed")
    await env.upload_file("tree/run", "/new")
    assert (await env.exec("./run && /new/folder/renamed && /new/run")).stdout == "ran\n" * 3
    await env.download_dir("/work", "tree")
    await env.download_file("/work/loose", "copies/one")
    assert sorted(os.listdir("tree")) == ["empty", "loose", "run"]
    assert Path("copies/one").read_text() == "uploaded"

    for mode, hosts, allow in (("allowlist", ["*.a.test", "2001:db8::1"], 2), ("no-network", [], 0)):
        await env.set_network_policy(NetworkPolicy(network_mode=mode, allowed_hosts=hosts))
        network = (await box.refresh()).network
        assert (len(network.allow), network.packages) == (allow, False)
    await env.stop(delete=False)


async def builds():
    dockerfile = f"""FROM {IMAGE}
ENV TASK={TASK}
COPY data /
RUN cat /proc/sys/kernel/random/uuid > /id
ENTRYPOINT ["sh", "-c", "echo $FROM_COMPOSE $0 > /started"]
"""
    compose = "services: {main: {environment: [FROM_COMPOSE=yes]}}"

    async def build_id(data, job="job", force=False):
        env = environment("built", {"Dockerfile": dockerfile, "docker-compose.yaml": compose, "data": data}, job)
        await env.start(force_build=force)
        found = await env.exec("until [ -s /started ]; do :; done; cat /started /data /id", timeout_sec=60)
        await env.stop(delete=True)
        assert found.stdout.startswith(f"yes sh\n{data}")
        return found.stdout[-37:]

    first = await build_id("one")
    assert await build_id("two") != first == await build_id("one")
    assert first != await build_id("one", "forced", True) == await build_id("one", "forced", True)

    with pytest.raises(SandboxBuildFailedError, match=r"line 2: RUN: it exited with status 4\.\nthe cause"):
        await environment("failing", {"Dockerfile": f"FROM {IMAGE}\nRUN echo the cause; exit 4"}).start(False)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(environment("slow", {"Dockerfile": f"FROM {IMAGE}\nRUN sleep 600"}).start(False), 2)


def refusals():
    for message, files, settings in (
        ("has 2: main, db", {"docker-compose.yaml": "services: {main: {}, db: {image: db}}"}, {}),
        ("db would be a second", {"docker-compose.yaml": "services: {db: {image: db}}"}, {}),
        ("GPU", {}, {"gpus": 1}),
        ("cannot mount", {}, {"options": {"mounts": [{"type": "bind", "source": "/a", "target": "/b"}]}}),
        ("Unknown option 'templat'", {}, {"options": {"templat": "dev"}}),
    ):
        with pytest.raises((ValueError, RuntimeError), match=message):
            environment(f"refused {message}", files, docker_image=IMAGE, **settings)


async def main():
    await asyncio.gather(an_image(), builds())


refusals()
asyncio.run(main())
