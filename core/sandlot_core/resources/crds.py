"""The CustomResourceDefinitions, made from the models. scripts/crds writes them out."""

from collections.abc import Iterable

from sandlot.models.executions import QUOTE_THE_KEY, ExecutionSpec, ExecutionStatus
from sandlot.models.fields import MAX_NAME_LENGTH, NAME_PATTERN, Model
from sandlot.models.sandboxes import (
    MAX_WARM_TOO_LOW,
    TWO_SOURCES,
    SandboxSpec,
    SandboxStatus,
    TemplateSpec,
    TemplateStatus,
)
from sandlot.models.snapshots import SnapshotSpec, SnapshotStatus
from sandlot.models.work import FreshSandbox
from sandlot_core.resources.objects import EXECUTION, RECEIPT, SANDBOX, SNAPSHOT, TEMPLATE, Kind
from sandlot_core.resources.receipts import ReceiptSpec
from sandlot_core.resources.structural_schema import Schema, structural_schema

_RULES = "x-kubernetes-validations"
_CHANGEABLE = ("cancel", "ttlSecondsAfterFinished")
# Names become label values.
_NAME_RULE = {
    "rule": f"size(self.metadata.name) <= {MAX_NAME_LENGTH} && self.metadata.name.matches('{NAME_PATTERN}')",
    "message": f"metadata.name is 1 to {MAX_NAME_LENGTH} lowercase letters, digits and hyphens",
}


def definitions() -> list[Schema]:
    return [_template(), _sandbox(), _snapshot(), _execution(), _receipt()]


def _template() -> Schema:
    spec = _spec(TemplateSpec)
    spec[_RULES] = [{"rule": "!has(self.maxWarm) || self.maxWarm >= self.warm", "message": MAX_WARM_TOO_LOW}]
    columns = [
        _column("Warm", ".spec.warm", "integer"),
        _column("Ready", ".status.ready", "integer"),
        _column("Reason", _condition("Ready", "reason")),
        _column("Image", ".spec.image", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ]
    return _public(TEMPLATE, spec, TemplateStatus, columns)


def _sandbox() -> Schema:
    spec = _spec(SandboxSpec)
    spec["default"] = {}
    spec[_RULES] = [
        *_unchanging(["template", "image", "root", "user", "snapshot", "resources", "from"], "make a new Sandbox"),
        {"rule": "!has(self.snapshot) || !has(self.from)", "message": TWO_SOURCES},
    ]
    columns = [
        _column("Phase", ".status.phase"),
        _column("Reason", _condition("Ready", "reason")),
        _column("Template", ".spec.template"),
        _column("Image", ".status.origin.image", wide=True),
        _column("Pod", ".status.pod.name", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ]
    return _public(SANDBOX, spec, SandboxStatus, columns)


def _snapshot() -> Schema:
    columns = [
        _column("Phase", ".status.phase"),
        _column("Reason", _condition("Ready", "reason")),
        _column("Sandbox", ".spec.sandbox"),
        _column("Template", ".status.origin.template"),
        _column("Image", ".status.origin.image"),
        _column("Bytes", ".status.snapshot.size", "integer"),
        _column("Root", ".status.origin.root", "boolean", wide=True),
        _column("Taken", ".status.takenAt", "date", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ]
    return _public(SNAPSHOT, _spec(SnapshotSpec), SnapshotStatus, columns)


def _execution() -> Schema:
    spec = _spec(ExecutionSpec)
    spec[_RULES] = [
        {
            "rule": "[has(self.python), has(self.shell), has(self.command)].exists_one(given, given)",
            "message": "give exactly one of python, shell, command",
        },
        {"rule": "!has(self.input) || has(self.python)", "message": "input is only for python"},
        *(
            {"rule": f"!has(self.sandbox) || !has(self.{name})", "message": f"give sandbox or {name}, not both"}
            for name in FreshSandbox.model_fields
        ),
        {"rule": "self.cancel || !oldSelf.cancel", "message": "cancel cannot go back to false"},
        *_unchanging((name for name in spec["properties"] if name not in _CHANGEABLE), "make a new Execution"),
    ]
    # CEL sees only the keys that a schema names, and a value of no fixed type only through dyn().
    refused = {"description": f"Refused. {QUOTE_THE_KEY}", "x-kubernetes-preserve-unknown-fields": True}
    spec["properties"]["input"] |= {
        "properties": {"true": refused, "false": refused},
        _RULES: [{"rule": "!has(dyn(self).__true__) && !has(dyn(self).__false__)", "message": QUOTE_THE_KEY}],
    }
    columns = [
        _column("Phase", ".status.phase"),
        _column("Reason", _condition("Complete", "reason")),
        _column("Exit", ".status.outcome.exitCode", "integer"),
        _column("Sandbox", ".status.sandbox"),
        _column("Message", _condition("Complete", "message"), wide=True),
    ]
    return _public(EXECUTION, spec, ExecutionStatus, columns)


def _receipt() -> Schema:
    return _definition(RECEIPT, _spec(ReceiptSpec), [_column("Sandbox", ".spec.sandbox")])


def _spec(model: type[Model]) -> Schema:
    return structural_schema(model, defaults=True)


def _unchanging(fields: Iterable[str], advice: str) -> list[Schema]:
    # These sit on the spec, since a rule on the field itself does not run when the field is added or removed.
    return [
        {
            "rule": f"has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} : !has(oldSelf.{name})",
            "message": f"{name} cannot change; {advice}",
        }
        for name in fields
    ]


def _condition(name: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{name}")].{field}'


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _public(kind: Kind, spec: Schema, status: type[Model], columns: list[Schema]) -> Schema:
    definition = _definition(kind, spec, columns)
    definition["spec"]["names"]["categories"] = ["sandlot"]
    (version,) = definition["spec"]["versions"]
    version["subresources"] = {"status": {}}
    schema = version["schema"]["openAPIV3Schema"]
    schema["properties"]["status"] = structural_schema(status, defaults=False)
    schema[_RULES] = [_NAME_RULE]
    return definition


def _definition(kind: Kind, spec: Schema, columns: list[Schema]) -> Schema:
    name, plural = kind.name, kind.plural
    group, version_name = kind.api_version.split("/")
    schema = {"description": spec["description"], "type": "object", "properties": {"spec": spec}}
    if "default" not in spec:
        schema["required"] = ["spec"]
    version = {
        "name": version_name,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [*columns, _column("Age", ".metadata.creationTimestamp", "date")],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": {"app.kubernetes.io/name": "sandlot"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": name, "listKind": f"{name}List", "plural": plural, "singular": name.lower()},
            "versions": [version],
        },
    }
