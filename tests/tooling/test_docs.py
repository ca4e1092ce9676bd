"""The README and the docs are true. Every Python example runs: a page's blocks make one script, in order."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from scripts import references

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```py(?:thon)?\b.*\n((?s:.*?))^\1```", re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if BLOCK.search(page.read_text())]
# Each starts a browser of its own.
SLOW = {"browser.md", "pybox-and-cua.md"}
# As `python FILE`, but with `await` allowed at the top level, as in a notebook.
RUNNER = """
import ast, asyncio, sys, types

main = sys.modules["__main__"] = types.ModuleType("__main__")
main.__file__ = sys.argv.pop()
with open(main.__file__, "rb") as file:
    code = compile(file.read(), main.__file__, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if coroutine := eval(code, vars(main)):
    asyncio.run(coroutine)
"""


def script_of(page):
    """Each line keeps its number, so a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(page):
        script += "\n" * (page.count("\n", 0, block.start(2)) - script.count("\n")) + textwrap.dedent(block[2])
    return script


def test_every_block_is_found_at_its_line():
    page = "Text\n```python\na = 1\n```\n```sh\nls\n```\n- Item\n  ```py title\n  b = 2\n  ```\n"

    assert script_of(page) == "\n\na = 1\n\n\n\n\n\n\nb = 2\n"
    assert ROOT / "README.md" in PAGES


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.thorough] * (page.name in SLOW)) for page in PAGES]
)
def test_examples_run(page, local_gateway, tmp_path):
    script = tmp_path / f"{page.name}.py"
    script.write_text(script_of(page.read_text()))

    command = [sys.executable, "-c", RUNNER, str(script)]
    done = subprocess.run(command, cwd=tmp_path, env=local_gateway.env, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr


def test_the_first_mention_of_secrets_leads_to_making_one():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text()
        if mention := re.search(r"(`secrets`|--secret |^ +secrets:).*", text, re.MULTILINE):
            assert "#secrets)" in text[: mention.end()], page.name
    recipe = (ROOT / "docs/tenants.md").read_text().partition("## Secrets")[2].split("```")[1]
    assert "secrets/answers.env" in recipe
    assert "create secret" in recipe


def test_each_promise_names_tests_that_exist():
    named = re.findall(r"`([\w/]+\.py)?(?:::(\w+))?`", (ROOT / "docs/security.md").read_text())
    assert len(named) > 40
    source = ""
    for file, test in named:
        source = (ROOT / "tests" / file).read_text() if file else source
        assert f"def {test or 'test_'}" in source, test


def test_the_charts_reference_has_every_value():
    table = references.on_page_markdown("<!-- reference: chart -->").replace("\\.", ".")

    def missing(name, value):
        if f"| `{name}` | `{json.dumps(value)}` |" in table:
            return []
        if not (value and isinstance(value, dict)):
            return [name]
        return [lost for key, inner in value.items() for lost in missing(f"{name}.{key}".lstrip("."), inner)]

    assert missing("", yaml.safe_load((ROOT / "charts/sandlot/values.yaml").read_text())) == []
