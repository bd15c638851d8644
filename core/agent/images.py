"""Brings pictures within the limits of every model API.

Anthropic's are the tightest: 5 MB of base64 for a picture, 32 MB for a request, and 2,000 pixels a side.
"""

import base64
import io
import re
from collections.abc import Sequence
from contextlib import suppress

import anyio
from msgspec.structs import replace

from core.errors import SaysoError
from core.models.messages import AssistantMessage, Image, Message, UserMessage

IMAGE_BYTES = 32 * 2**20
_PIXELS = 64_000_000
_SIDE = 2000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
# A larger picture is sent as a JPEG, which at this size stays below 5 MB.
_LOSSLESS_BYTES = 2**20
_IMAGES_IN_REQUEST = 20
_BASE64_IN_REQUEST = 20_000_000


def has_image_name(name: str) -> bool:
    return name.lower().endswith((".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp"))


def starts_like_image(data: bytes) -> bool:
    return re.match(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP", data) is not None


async def fit_pasted(message: UserMessage) -> UserMessage:
    """The person's message with its pictures fitted. The server may know one that is not known here."""
    images = list(message.images)
    for index, image in enumerate(images):
        with suppress(SaysoError, ValueError):
            _, images[index] = await fit_image(base64.b64decode(image.base64), "")
    return UserMessage(message.text, tuple(images))


async def fit_image(data: bytes, name: str) -> tuple[str, Image]:
    """A sentence about a picture, and the picture in a form that a model takes. Raises SaysoError."""
    if len(data) > IMAGE_BYTES:
        raise SaysoError(f"{name} is over {IMAGE_BYTES >> 20} MiB, which is too large to look at.")
    return await anyio.to_thread.run_sync(_fit, data, name, abandon_on_cancel=True)


def _fit(data: bytes, name: str) -> tuple[str, Image]:
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        opened = Pillow.open(io.BytesIO(data), formats=_FORMATS)
        if opened.width * opened.height > _PIXELS:
            raise Pillow.DecompressionBombError
        picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I"):  # a conversion clips greys of 16 bits to white
            picture = picture.point(lambda grey: grey / 256)
        picture = picture.convert("RGBA")
    except Pillow.DecompressionBombError:
        raise SaysoError(f"{name} has over {_PIXELS:,} pixels, which is too many to look at.") from None
    except Exception:  # each decoder has errors of its own
        raise SaysoError(f"{name} is damaged, or is not a PNG, JPEG, WebP, GIF or BMP image.") from None
    size, kind = picture.size, opened.format or ""
    is_plain = opened.mode != "CMYK" and not (opened.getexif() or getattr(opened, "is_animated", False))
    picture.thumbnail((_SIDE, _SIDE))
    if not (is_plain and kind in ("PNG", "JPEG") and picture.size == size and len(data) <= _LOSSLESS_BYTES):
        for kind in ("PNG", "JPEG"):
            flat = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture).convert("RGB")
            (picture if kind == "PNG" else flat).save(saved := io.BytesIO(), kind, quality=80)
            if len(data := saved.getvalue()) <= _LOSSLESS_BYTES:
                break
    scaled = "" if picture.size == size else f", scaled to {picture.width} by {picture.height}"
    sentence = f"[{name} is an image of {size[0]} by {size[1]} pixels{scaled}.]"
    return sentence, Image(f"image/{kind.lower()}", base64.b64encode(data).decode())


def without_images(message: Message, reason: str) -> Message:
    """The message with a note in place of its pictures. `reason` is a clause."""
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    return replace(message, text=f"{message.text}\n[An image was left out, since {reason}.]", images=())


def with_fewer_images(messages: Sequence[Message]) -> list[Message] | None:
    """The messages with only their latest pictures, or None if a request can hold all of them."""
    if _can_hold(messages, 1):
        return None
    # Half of the room is freed, since each change to the history costs the server's cache.
    having = [index for index, message in enumerate(messages) if _images_in([message])]
    start = next((index for index in having if _can_hold(messages[index:], 0.5)), having[-1])
    if start == having[0]:
        return None
    return [
        *(without_images(each, "newer ones need the room") for each in messages[:start]),
        *messages[start:],
    ]


def _can_hold(messages: Sequence[Message], share: float) -> bool:
    sizes = [len(image.base64) for image in _images_in(messages)]
    return len(sizes) <= _IMAGES_IN_REQUEST * share and sum(sizes) <= _BASE64_IN_REQUEST * share


def _images_in(messages: Sequence[Message]) -> list[Image]:
    return [image for each in messages if not isinstance(each, AssistantMessage) for image in each.images]
