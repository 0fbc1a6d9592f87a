"""Fit a request to the simulated server: its model gets the served name, and its images are made up."""

from __future__ import annotations

import base64
import functools
import io
import json
import re
from typing import Any

from diagtools.harness.simulation import ledger

_WHOLE_DATA = re.compile(r"(?:data:image/[\w.+-]+;base64,)?[A-Za-z0-9+/]{40,}={0,2}")
_IMAGE_SIZE = (224, 224)


def fitted(sent: str, served: list[str]) -> str:
    """Return the body to send. One that is not JSON, or that needs no change, stays as it was typed."""
    try:
        body = json.loads(sent)
        changed = with_made_up_images(body)
    except (ValueError, RecursionError):
        return sent
    if served and isinstance(body, dict) and isinstance(body.get("model"), str) and body["model"] not in served:
        if body["model"]:
            ledger.stand_in("the served model's name, in place of another in a request")
        changed["model"] = served[0]
    if changed == body:
        return sent
    # Half of a surrogate pair can only be sent as an escape.
    return json.dumps(changed, ensure_ascii=False).encode(errors="backslashreplace").decode()


def with_made_up_images(value: Any, key: str = "") -> Any:
    """Return a copy with a made-up image for each that is a URL, a file or cut short. `key` is what it stands under."""
    if isinstance(value, str):
        is_an_image = key in ("image_url", "image_data") and not _WHOLE_DATA.fullmatch(value)
        return f"data:image/png;base64,{_image()}" if is_an_image else value
    if isinstance(value, list):
        return [with_made_up_images(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    source = value.get("source") if value.get("type") == "image" else None  # as Anthropic's API has it
    if isinstance(source, dict) and not _WHOLE_DATA.fullmatch(str(source.get("data"))):
        return {**value, "source": {"type": "base64", "media_type": "image/png", "data": _image()}}
    return {name: with_made_up_images(item, key if name == "url" else name) for name, item in value.items()}


@functools.cache
def _image() -> str:
    from PIL import Image

    ledger.stand_in("a grey image of {} x {}, in place of each that a request names".format(*_IMAGE_SIZE))
    file = io.BytesIO()
    Image.new("RGB", _IMAGE_SIZE, "grey").save(file, "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()
