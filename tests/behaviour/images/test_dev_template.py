"""A coding agent's first minutes in the dev template."""

import pytest

PROJECT = {
    "setup.py": "from setuptools import Extension, setup\n"
    "setup(name='twice', version='1', ext_modules=[Extension('twice', ['twice.c'])])\n",
    "twice.c": """
#include <Python.h>
static PyObject *of(PyObject *self, PyObject *number) { return PyNumber_Add(number, number); }
static PyMethodDef methods[] = {{"of", of, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "twice", 0, -1, methods};
PyMODINIT_FUNC PyInit_twice(void) { return PyModule_Create(&module); }
""",
    "hello.cpp": '#include <cstdio>\nint main() { std::puts("hello"); }\n',
    "package.json": '{"name": "app", "version": "1.0.0"}',
    "tool/package.json": '{"name": "tool", "version": "1.0.0", "bin": "tool.js"}',
    "tool/tool.js": "#!/usr/bin/env node\nconsole.log(parseInt(process.versions.node) >= 22)\n",
}


@pytest.fixture(scope="module")
def dev(gateway, world):
    with gateway.create(template="dev", network={"packages": True}) as sandbox:
        for name, text in PROJECT.items():
            sandbox.files.write(name, text)
        yield sandbox


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("pip install -q . && cd / && python3 -c 'import twice; print(twice.of(21))'", "42\n"),
        ("make -s hello && ./hello && rg -l cstdio -g '*.cpp' .", "hello\n./hello.cpp\n"),
        ("npm install --silent ./tool && npx tool && npm install --silent -g ./tool && tool", "true\ntrue\n"),
    ],
    ids=["a package with C code", "make and C++", "npm"],
)
def test_it_builds_and_installs(dev, script, printed):
    result = dev.exec(script, timeout=280)
    assert result.stdout == printed, result


def test_a_lock_file_of_npms_does_not_name_the_mirror(local_gateway):
    with local_gateway.create(template="dev", network={"packages": True}) as box:
        result = box.exec("npm install --silent ms@2.1.3 && cat package-lock.json", timeout=280)
    assert '"integrity"' in result.stdout, result
    assert "127.0.0.1" not in result.stdout
