"""The code for `python -c` that runs one of the guest's modules in an interpreter that does not have them installed."""

import os

import sandlot_guest

_PACKAGE_PARENT = os.path.dirname(sandlot_guest.__path__[0])


def main_of(module: str) -> str:
    return f"import sys; sys.path[0] = {_PACKAGE_PARENT!r}; from sandlot_guest.{module} import main; main()"
