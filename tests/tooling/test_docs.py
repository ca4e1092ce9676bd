"""The README and the docs are true. Every Python example runs: a page's blocks make one script, in order."""

import ast
import json
import re
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import pytest
import yaml

from scripts import references
from support.fixtures.e2b import e2b_variables

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```py(?:thon)?\b.*\n((?s:.*?))^\1```", re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if BLOCK.search(page.read_text())]
# Each starts a browser of its own.
SLOW = {"browser.md", "pybox-and-cua.md"}
NOT_THE_PRODUCT = {"benchmarks", "build", "docs", "examples", "scripts", "tests"}
# One part of Sandlot sets these for another, which removes them before any user's code runs.
INTERNAL_VARIABLES = {"SANDLOT_GUEST", "SANDLOT_LOGIN_PATH", "SANDLOT_SESSION"}
# Stands for an f-string's field, here and in the troubleshooting page.
GAP = "…"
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


def strings_in(node):
    """The parser has joined adjacent literals already. Docstrings are left out, since no user sees them as errors."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else GAP for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings_in(child)


@cache
def product_strings():
    folders = [folder for folder in ROOT.glob("[a-z]*/") if folder.name not in NOT_THE_PRODUCT]
    files = [file for folder in folders if not (folder / "pyvenv.cfg").exists() for file in folder.rglob("*.py")]
    return {text for file in files for text in strings_in(ast.parse(file.read_bytes()))}


def quoted_in_troubleshooting(heading):
    """What is in backticks in the first column of each table with that heading."""
    page = (ROOT / "docs/troubleshooting.md").read_text()
    tables = re.findall(rf"^\| {heading} \|.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [quote for cell in cells for quote in re.findall(r"`(.+?)`", cell)]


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
    env = local_gateway.env | e2b_variables(local_gateway)
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)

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


def test_a_string_is_found_as_a_user_sees_it():
    source = '''"""A docstring."""\nraise Error("Cannot open " f"{path!r}: " "it is gone.")'''

    assert list(strings_in(ast.parse(source))) == [f"Cannot open {GAP}: it is gone."]


def test_troubleshooting_quotes_real_messages():
    messages = quoted_in_troubleshooting("Message")

    assert len(messages) > 25
    assert [message for message in messages if not any(message in text for text in product_strings())] == []


def test_troubleshooting_names_real_reasons():
    reasons = set(quoted_in_troubleshooting("Reason"))

    assert len(reasons) > 20
    assert reasons - product_strings() == set()


def test_the_environment_reference_has_the_products_variables_and_no_others():
    page = (ROOT / "docs/reference/environment.md").read_text()
    documented = set(re.findall(r"\bSANDLOT_\w+", page)) | INTERNAL_VARIABLES
    # A name with a gap, such as f"SANDLOT_{kind}_{part}", stands for several variables.
    names = {name for text in product_strings() for name in re.findall(rf"\bSANDLOT_[A-Z0-9_{GAP}]+", text)}
    matches = {name: {each for each in documented if re.fullmatch(name.replace(GAP, "[A-Z]+"), each)} for name in names}

    assert [name for name, found in matches.items() if not found] == []
    assert documented - set().union(*matches.values()) == set()
