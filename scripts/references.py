"""The MkDocs hook that writes the references. It replaces a page's `<!-- reference: NAME -->` as the site is built."""

import html
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import yaml
from pydantic import BaseModel

import sandlot
from sandlot.browser import Browser
from sandlot.files import Files
from sandlot.models.docstrings import field_docstrings
from sandlot.models.tickets import Urls
from sandlot_cli.main import main

_ROOT = Path(__file__).parent.parent
_MARKER = re.compile(r"^<!-- reference: (\w+) -->$", re.MULTILINE)
# A key in values.yaml. One that is commented out is an example of a value with no default.
_VALUE = re.compile(r"(?P<indent> *)(?P<unset># )?(?P<key>[a-z][\w.-]*):(?: +(?P<text>.*))?")
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "maxItems": "up to {} items",
    "maxProperties": "up to {} keys",
}

Row = Sequence[str]


def on_page_markdown(markdown: str, **_: object) -> str:
    return _MARKER.sub(lambda marker: "\n\n".join(_REFERENCES[marker[1]]()), markdown)


def _prose(text: str) -> str:
    """Outside backticks, a docstring's `*`, `|` and `<` are not markup."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"[*|]", r"\\\g<0>", html.escape(part, quote=False)) for part in parts[::2]]
    return "`".join(parts)


def _table(heads: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(' '.join(_prose(cell).split()) for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines]) if lines else ""


def _literal(value: object) -> str:
    return f"`{json.dumps(value)}`"


def resources() -> Iterator[str]:
    for path in sorted(_ROOT.glob("crds/*.yaml"), reverse=True):
        definition = yaml.safe_load(path.read_text())["spec"]
        if "sandlot" not in definition["names"].get("categories", ()):
            continue  # It is internal.
        kind, schema = definition["names"]["kind"], definition["versions"][0]["schema"]["openAPIV3Schema"]
        yield f"## {kind}\n\n{_prose(schema['description'])}"
        for part in ("spec", "status"):
            yield f"### {kind} {part}"
            yield _table(["Field", "Type", "Default", "Meaning"], _fields(schema["properties"][part]))


def _fields(schema: dict[str, Any], prefix: str = "") -> Iterator[Row]:
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return
    for name, field in schema.get("properties", {}).items():
        required = "Required" if name in schema.get("required", ()) else ""
        default = _literal(field["default"]) if "default" in field else required
        bounds = [text.format(field[bound]) for bound, text in _BOUNDS.items() if field.get(bound)]
        yield f"`{prefix}{name}`", ", ".join([_type(field), *bounds]), default, field.get("description", "")
        yield from _fields(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")


def _type(field: dict[str, Any]) -> str:
    if "enum" in field:
        return " or ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    return str(field.get("type", "quantity" if "pattern" in field else "any"))


def chart() -> Iterator[str]:
    yield _table(["Value", "Default", "Meaning"], _values((_ROOT / "charts/sandlot/values.yaml").read_text()))


def _values(source: str) -> Iterator[Row]:
    """PyYAML drops comments, so the file is read by line. A comment belongs to the key below it."""
    defaults = yaml.safe_load(source)
    path: list[str] = []
    comment: list[str] = []
    for line in source.splitlines():
        if not (found := _VALUE.fullmatch(line)):
            comment = [*comment, line.strip()[2:]] if re.match(r" *# [^ -]", line) else []
            continue
        path[len(found["indent"]) // 2 :] = [found["key"]]
        value = defaults
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        name = "`{}`".format(".".join(key.replace(".", r"\.") for key in path))  # As `helm --set` takes it.
        meaning, comment = " ".join(comment), []
        if found["unset"]:
            yield name, "", meaning + (f" For example, `{found['text']}`." if found["text"] else "")
        elif found["text"] or not isinstance(value, dict):
            yield name, _literal(value), meaning
        elif meaning:
            yield name, "", meaning


def cli() -> Iterator[str]:
    return _command(click.Context(main, info_name="sandlot"))


def _command(context: click.Context) -> Iterator[str]:
    command, name = context.command, context.command_path
    yield f"{'###' if name.count(' ') > 1 else '##'} {name}"
    yield f"```text\n{' '.join([name, *command.collect_usage_pieces(context)])}\n```"
    yield _prose(inspect.cleandoc(command.help or ""))
    options = filter(None, (each.get_help_record(context) for each in command.params if isinstance(each, click.Option)))
    yield _table(["Option", "Meaning"], ((f"`{flags}`", meaning) for flags, meaning in options))
    if isinstance(command, click.Group):
        for word in command.list_commands(context):
            if child := command.get_command(context, word):
                yield from _command(click.Context(child, context, word))


def sdk() -> Iterator[str]:
    public = [sandlot.Sandbox, Files, Browser, *(getattr(sandlot, name) for name in sandlot.__all__), Urls]
    classes = [each for each in dict.fromkeys(public) if inspect.isclass(each)]
    models = [each for each in classes if issubclass(each, BaseModel)]
    errors = [each for each in classes if issubclass(each, Exception)]
    for each in classes:
        if each not in (*models, *errors) and not each.__name__.startswith("Async"):
            yield from _class(each)
    for function in filter(inspect.isfunction, public):
        if not function.__name__.startswith("async_"):
            yield from _function("##", function.__name__, function)
    yield "## Values"
    for model in models:
        yield f"### {model.__name__}\n\n{_doc(model)}"
        yield _table(["Attribute", "Type", "Meaning"], _attributes(model))
    yield "## Exceptions"
    yield _table(["Exception", "Is a", "`code`", "Meaning"], map(_exception, errors))


def _class(kind: type) -> Iterator[str]:
    yield f"## {kind.__name__}\n\n{_doc(kind)}"
    yield _table(["Attribute", "Type", "Meaning"], _attributes(kind))
    for name, member in vars(kind).items():
        if not name.startswith("_") and callable(member):
            yield from _function("###", f"{kind.__name__}.{name}", getattr(kind, name))


def _function(level: str, name: str, function: Callable[..., object]) -> Iterator[str]:
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    arguments = [_parameter(each) for each in parameters]
    kinds = [each.kind for each in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        arguments.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    inside = ", ".join(arguments)
    if len(inside) > 60:
        inside = "\n" + "".join(f"    {argument},\n" for argument in arguments)
    # A blocking method has its async twin's signature and docstring.
    returned = re.sub(r"Opening\[(\w+)\]", r"\1", _hint(signature.return_annotation)).replace("Async", "")
    yield f"{level} {name}\n\n```text\n{name}({inside}) -> {returned}\n```"
    yield re.sub(r"\sAwait this[^.]*\.", "", _doc(function))


def _parameter(parameter: inspect.Parameter) -> str:
    name = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
    if parameter.kind is parameter.VAR_KEYWORD and str(parameter.annotation).startswith(("*", "typing.Unpack")):
        return name
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
    return f"{name}: {_hint(parameter.annotation)}{default}"


def _attributes(kind: type) -> Iterator[Row]:
    if issubclass(kind, BaseModel):
        meanings = {name: text for base in reversed(kind.__mro__) for name, text in field_docstrings(base).items()}
        for name, field in kind.model_fields.items():
            yield f"`{name}`", f"`{_hint(field.annotation)}`", meanings.get(name, "")
    for name, member in vars(kind).items():
        if isinstance(member, property) and member.fget and not name.startswith("_"):
            yield f"`{name}`", f"`{_hint(inspect.signature(member.fget).return_annotation)}`", member.__doc__ or ""


def _exception(error: type[Exception]) -> Row:
    bases = [next(each for each in base.__mro__ if not each.__name__.startswith("_")) for base in error.__bases__]
    code = f"`{error.code}`" if issubclass(error, sandlot.SandlotError) else ""
    return f"`{error.__name__}`", ", ".join(f"`{base.__name__}`" for base in bases), code, error.__doc__ or ""


def _hint(annotation: object) -> str:
    """Without modules' names."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(?:[a-z_]+\.)+", "", text)


def _doc(documented: object) -> str:
    return _prose(inspect.cleandoc(documented.__doc__ or ""))


_REFERENCES = {write.__name__: write for write in (resources, chart, cli, sdk)}
