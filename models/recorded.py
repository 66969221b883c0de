"""Models as the attachments of a recording."""

from ..camera.recording.reader import Recording
from ..core.errors import InputError, reading
from ..core.files import content_id
from .model import Model


def attachment_name(model: Model) -> str:
    """The name under which a recording stores this model."""
    return f"models/{model.id}.onnx"


def recorded_model(recording: Recording, name: str) -> Model:
    """The model in an attachment. Raises InputError if its content does not match its name."""
    content = recording.attachment(name)
    with reading(recording.path, "recording"):
        if name != f"models/{content_id(content)}.onnx":
            raise InputError(f"its model {name} is damaged")
        return Model(content, "recorded")
