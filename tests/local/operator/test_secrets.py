"""The local fleet's Secrets are files in SANDLOT_HOME."""

import asyncio
import subprocess

import pytest

from sandlot import InvalidRequestError, Sandbox, SandboxStartError
from sandlot_core.store.tenant_secrets import from_file
from support.fixtures.gateway import SANDLOT


@pytest.fixture
def folder(sandlot_home):
    (sandlot_home / "secrets").mkdir(exist_ok=True)
    return sandlot_home / "secrets"


def test_a_secrets_keys_become_variables_and_stay_out_of_the_state(local_gateway, folder):
    (folder / "first.env").write_text("A=hush-one\nB=hush-two\nC=hush-three\n")
    (folder / "second.env").write_text("B=hush-four\n")
    command = [SANDLOT, "create", "--secret", "first", "--secret", "second", "-e", "C=plain"]
    name = subprocess.check_output(command, env=local_gateway.env, text=True).strip()
    box = Sandbox.connect(name, **local_gateway.access)
    assert box.python("import os; result = [os.environ[name] for name in 'ABC']").result == [
        "hush-one",
        "hush-four",
        "plain",
    ]
    assert box.info.secrets == ["first", "second"]
    assert b"hush-" not in b"".join(file.read_bytes() for file in local_gateway.state.glob("state.sqlite*"))
    box.delete()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_as_people_save_it(folder, encoding, newline):
    text = "export A=1 # why\n\n# note\nB = 'two words'\nC=\"é\nnext\"\nD=\nE=p$HOME=x"
    (folder / "saved.env").write_text(text, encoding, newline=newline)
    read = asyncio.run(from_file("local", "saved"))
    assert read == {"A": b"1", "B": b"two words", "C": "é\nnext".encode(), "D": b"", "E": b"p$HOME=x"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "SANDLOT_HOME/secrets/odd.env"),
        (b"A=1\n\nhush\n", "line 3 "),
        (b"A='hush\n", "line 1 "),
        (b"A=hush\xff\n", "not UTF-8"),
        (b"A=hush\0\n", "NUL"),
    ],
)
def test_a_secret_that_cannot_be_used_is_named_without_its_value(local_gateway, folder, content, said):
    (folder / "odd.env").unlink(missing_ok=True)
    if content:
        (folder / "odd.env").write_bytes(content)
    with pytest.raises(SandboxStartError, match=said) as refused:
        local_gateway.create(secrets=["odd"])
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize("secrets", [["../api-key"], ["a/b"], [".."], ["*"], "token"])
def test_a_name_cannot_lead_out_of_the_folder(local_gateway, secrets):
    with pytest.raises(InvalidRequestError, match="secrets"):
        local_gateway.create(secrets=secrets)
