"""Read a terminal until it shows something, and check its signal keys."""

import re


def expect(terminal, text):
    seen = b""
    while text.encode() not in seen:
        try:
            data = terminal.read(timeout=20)
        except TimeoutError:
            data = b""
        assert data, f"{text!r} is not in {seen!r}"
        seen += data
    return seen


def interrupted_behind_typed_lines(box, key):
    """The status of a job that reads nothing, after some lines and then `key`. Those lines must not run."""
    with box.terminal() as terminal:
        terminal.write("""PS1='status=$?=$((1+1))'; python3 -c 'import time; print(6 * 7); time.sleep(600)'\n""")
        expect(terminal, "42\r\n")
        for keys in ("\r", "exit 9\r", "exit 9\r", key):
            terminal.write(keys)
        status = int(re.search(rb"status=(\d+)=2", expect(terminal, "=2"))[1])
        terminal.write("echo alive$((1+1))\n")
        expect(terminal, "alive2")
    return status
