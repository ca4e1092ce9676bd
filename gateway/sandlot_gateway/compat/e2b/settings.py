"""What E2B knows of a sandbox and Sandlot does not. It is kept in an annotation."""

from contextlib import suppress
from typing import Literal

from pydantic import Field, ValidationError

from sandlot.models.fields import Model
from sandlot.models.labels import MAX_LABELS, is_label
from sandlot_core.resources.objects import Object, annotations_of

_ANNOTATION = "sandlot.dev/e2b"


class Settings(Model):
    version: Literal[1] = 1
    template_id: str
    timeout: int
    """What it gets again when a call wakes it."""
    auto_resume: bool = False
    allow_public_traffic: bool = True
    """Whether its hosts under the preview domain work without its token."""
    metadata: dict[str, str] = Field(default_factory=dict)
    """The entries that cannot be labels."""

    @classmethod
    def of(cls, sandbox: Object) -> "Settings | None":
        """None for a sandbox that was made through another API."""
        if text := annotations_of(sandbox).get(_ANNOTATION):
            with suppress(ValidationError):
                return cls.model_validate_json(text)
        return None

    def as_annotations(self) -> dict[str, str]:
        return {_ANNOTATION: self.model_dump_json()}


def split_metadata(metadata: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Labels, and the rest."""
    labels = dict([entry for entry in metadata.items() if is_label(*entry)][:MAX_LABELS])
    return labels, {key: value for key, value in metadata.items() if key not in labels}
