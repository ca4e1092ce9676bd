"""Work out what a sandbox gets, within its template's ceiling."""

import math
from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError

from sandlot.errors import describe_invalid
from sandlot.models.fields import Model, amount
from sandlot.models.images import ImageName
from sandlot.models.sandboxes import Network, Origin, Resources, TemplateSpec, user_problem
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.ceilings import network_refusal
from sandlot_core.resources.objects import RESERVED_CPU_ANNOTATION, Object, annotations_of, is_shared, name_of
from sandlot_operator.machines.base import Shape
from sandlot_operator.statuses import ReconcileError

M = TypeVar("M", bound=Model)


def spec_of(resource: Object, model: type[M]) -> M:
    """The API server checks most of a spec, but not all that the models do."""
    try:
        return model.model_validate(resource.get("spec") or {})
    except ValidationError as error:
        what = f'the spec of {resource["kind"]} "{name_of(resource)}"'
        raise ReconcileError(
            Cause.INVALID_SPEC, f"{what} is wrong: {describe_invalid(error.errors())}", final=True
        ) from None


def check_network(wanted: Network | None, shape: Shape) -> None:
    if refusal := network_refusal(wanted, shape.spec.network, shape.template, shape.source):
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, refusal, final=True)


def shape_of(template: Object, wanted: Resources | None = None, source: str = "") -> Shape:
    spec = spec_of(template, TemplateSpec)
    lower = {}
    for name, asked in (wanted or Resources()).model_dump(exclude_none=True).items():
        ceiling = getattr(spec.resources, name)
        if amount(str(asked)) > amount(str(ceiling)):
            message = f'resources.{name} is {asked}, and template "{name_of(template)}" allows {ceiling}.'
            advice = f"To allow more, set spec.resources.{name} in {source}."
            raise ReconcileError(Cause.EXCEEDS_TEMPLATE, f"{message} {advice}", final=True)
        if amount(str(asked)) < amount(str(ceiling)):
            lower[name] = asked
    return Shape(name_of(template), spec, spec.resources.model_copy(update=lower), source)


def as_shared(shape: Shape, sandbox: Object) -> Shape:
    """Unchanged, unless the gateway made that sandbox for runs with `isolation: namespace`."""
    half = f"{math.ceil(amount(shape.limits.cpu) * 500)}m"
    reserved = {"half": half, "all": shape.limits.cpu}.get(annotations_of(sandbox).get(RESERVED_CPU_ANNOTATION, ""))
    return replace(shape, is_shared=True, reserved_cpu=reserved) if is_shared(sandbox) else shape


def with_origin(shape: Shape, origin: Origin) -> Shape:
    """The template is asked about the image as it was named, and a machine runs it as it was recorded."""
    if origin.root and not shape.spec.allow_root:
        message = f'root is true, and template "{shape.template}" does not allow it.'
        advice = f"To allow it, set spec.allowRoot to true in {shape.source}."
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, f"{message} {advice}", final=True)
    if problem := user_problem(origin.user, origin.image, root=origin.root):
        raise ReconcileError(Cause.INVALID_SPEC, f"{problem}.", final=True)
    shape = replace(shape, root=origin.root, user=origin.user)
    if not origin.image:
        spec = shape.spec.model_copy(update={"image": origin.template_image or shape.spec.image})
        return replace(shape, spec=spec)
    name, patterns = ImageName.parse(origin.image), shape.spec.allowed_images or []
    if not any(map(name.matches, patterns)):
        advice = f"To allow that, add it to spec.allowedImages in {shape.source}."
        offer = f"only {', '.join(patterns)}" if patterns else "only its own image"
        allows = f'Template "{shape.template}" allows {offer}.'
        raise ReconcileError(Cause.EXCEEDS_TEMPLATE, f'image is "{name}". {advice} {allows}', final=True)
    exact = name.pinned(origin.image_digest) if origin.image_digest else name
    return replace(shape, image=str(exact))
