"""A module of the caller's own, for shipped functions to use."""

import threading

UNIT = "cm"
UNUSED_LOCK = threading.Lock()


def area(side):
    return f"{side * side} {UNIT}"


def perimeter(side):
    return 4 * side
