"""Work out what a Sandbox runs on, so that its files only ever meet what they fit."""

from sandlot.models.images import ImageName
from sandlot.models.sandboxes import Origin, SandboxSpec
from sandlot_core.resources.causes import Cause
from sandlot_operator.machines.base import Machine, Shape
from sandlot_operator.statuses import ReconcileError


def inherited(source: Origin, spec: SandboxSpec) -> Origin:
    """For a new sandbox with `snapshot` or `from`. What its spec leaves out, it takes from the source."""
    is_other_image = bool(spec.image and not _is_image_of(source, spec.image))
    what = f'snapshot "{spec.snapshot}"' if spec.snapshot else f'Sandbox "{spec.source}"'
    # A fork of a sandbox without root takes only its own folders, which fit anywhere.
    if source.root or spec.snapshot:
        if is_other_image:
            image = f'"{source.image}"' if source.image else f'the image of template "{source.template}"'
            raise _conflict(f'image is "{spec.image}", and the files of {what} belong on {image}. Leave image out.')
        if not source.image and spec.template != source.template:
            belong = f'the files of {what} belong on template "{source.template}"'
            raise _conflict(f'template is "{spec.template}", and {belong}. Set template to that.')
        if source.root and spec.root is False:
            raise _conflict(f"root is false, and {what} has changes to a root file system. Leave root out.")
    if source.user and spec.user not in (None, source.user):
        raise _conflict(f'user is "{spec.user}", and the files of {what} belong to "{source.user}". Leave user out.')
    image_fields = {"image": spec.image, "image_digest": None, "workdir": None} if is_other_image else {}
    root, user = source.root or bool(spec.root), source.user or spec.user
    return source.model_copy(update={"template": spec.template, "root": root, "user": user, **image_fields})


def as_started(origin: Origin, shape: Shape, machine: Machine) -> Origin:
    """Changes to a root file system fit only the image that they were made on."""
    if origin.image:
        return origin.model_copy(update={"image_digest": origin.image_digest or machine.image_digest})
    exact = machine.template_image or shape.spec.image
    return origin.model_copy(update={"template_image": exact}) if origin.root else origin


def has_other_image(origin: Origin, machine: Machine) -> bool:
    """On one machine, a root sandbox gets the current runtime if its own is gone."""
    return bool(origin.template_image and machine.template_image and origin.template_image != machine.template_image)


def _is_image_of(origin: Origin, image: str) -> bool:
    if not origin.image:
        return False
    try:
        named, asked = ImageName.parse(origin.image), ImageName.parse(image)
    except ValueError:  # The API server lets a source have any name, and the source then fails.
        return False
    return asked == named or bool(origin.image_digest and asked == named.pinned(origin.image_digest))


def _conflict(message: str) -> ReconcileError:
    return ReconcileError(Cause.INVALID_SPEC, message, final=True)
