"""Values that a JSON parser or writer may choke on, and the places in a guest's replies to put them."""

from support.mocks.guest import TRUTHS, Raw

FORGERY = "a\r\nSet-Cookie: forged\n2030-01-01 00:00:00,000 ERROR forged\x1b]0;forged\x07\x9b2J\u2028\u202e\0"


def nested(depth):
    return Raw("[" * depth + "]" * depth)


_NUMBERS = [Raw("NaN"), Raw("1e999"), Raw("-" + "9" * 4299)]
_TEXTS = [Raw('"\\ud800"'), FORGERY]
# The first is just within what pydantic reads, so it is too deep only once it is inside an answer.
_FREE = [nested(194), nested(199), nested(5000), *_NUMBERS, *_TEXTS]
_UNTYPED = {"value", "application/json", "default", "a", "Browser", "preloadProblem"}


def _places(value, path=()):
    yield path, value
    if isinstance(value, dict | list) and not (path and path[-1] in _UNTYPED):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(part, (*path, step))


def lies_about(about):
    """One change at a time, as `claiming` takes it: a wrong type everywhere, and odd values of the right one."""
    for path, truth in _places(TRUTHS[about]):
        if path and path[-1] in _UNTYPED:
            values = _FREE
        elif type(truth) in (int, float):
            values = _NUMBERS
        elif truth is None or isinstance(truth, str):
            values = [*_TEXTS, [1]]
        else:
            values = [7]
        yield from ({path: value} for value in values if path or about not in ("run", "watch", "start-program"))


def integers_in(value):
    if isinstance(value, dict | list):
        return [found for part in (value.values() if isinstance(value, dict) else value) for found in integers_in(part)]
    return [value] if isinstance(value, int) else []
