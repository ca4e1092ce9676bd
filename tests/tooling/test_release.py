"""What the release workflow publishes, as .github/package makes it."""

import os
import re
import subprocess
import zipfile

import pytest

from sandlot import __version__
from support.paths import ROOT
from support.tools import program

REGISTRY = "registry.test/team"


def package(tag, registry, folder):
    env = {**os.environ, "REGISTRY": registry}
    return subprocess.run([ROOT / ".github/package", tag, folder], env=env, capture_output=True, text=True)


def test_a_release_has_the_wheel_and_a_chart_that_names_the_published_images(tmp_path):
    done = package(f"v{__version__}", REGISTRY, tmp_path)
    assert done.returncode == 0, done.stderr

    with zipfile.ZipFile(tmp_path / f"sandlot-{__version__}-py3-none-any.whl") as wheel:
        assert "sandlot_guest/runtime/debian-packages.txt" in wheel.namelist()
    chart = tmp_path / f"sandlot-{__version__}.tgz"
    manifests = subprocess.check_output(
        [program("helm"), "template", "sandlot", chart, "--namespace=sandlot-system"], text=True
    )
    assert set(re.findall(r"[\w./]+/sandlot/[\w-]+:[\w.]+", manifests)) == {
        f"{REGISTRY}/sandlot/{name}:{__version__}" for name in ("control-plane", "python", "dev", "browser")
    }


@pytest.mark.parametrize(
    ("tag", "registry", "message"),
    [
        ("v99.0.0", REGISTRY, f"The tag is v99.0.0, but __version__ in sdk/sandlot/__init__.py is {__version__}."),
        (f"v{__version__}", "", "Set the repository variable REGISTRY"),
        (f"v{__version__}", "https://registry.test/Team", "Give HOST/OWNER, in lower case."),
    ],
)
def test_a_wrong_tag_or_registry_stops_the_release(tmp_path, tag, registry, message):
    done = package(tag, registry, tmp_path)

    assert done.returncode == 1
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
