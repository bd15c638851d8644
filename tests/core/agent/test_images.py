"""Pictures that the model reads, on each API."""

import base64
import io
import json
import random
import re

import pytest
from PIL import Image

from core.agent.images import fit_image
from core.errors import SaysoError
from tests.support.agent import load, reads
from tests.support.model import Status, calls


def encoded(size=(40, 30), kind="PNG", mode="RGB", **options):
    Image.new("RGB", size, "red").convert(mode).save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def images_in(request):
    found = re.findall(r'(?:"data": "|;base64,)([^"]+)', json.dumps(request))
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


@pytest.mark.parametrize("api", ["settings", "anthropic_settings", "responses_settings"])
def test_the_model_sees_pictures_also_after_a_load(use_model, start_editor, model, project, api):
    use_model(model=getattr(model, api))
    files = {"small.png": encoded(), "cut.png": encoded()[:50], "screenshot": encoded((4000, 100), "JPEG")}
    files["text.jpg"] = b"<html>Not found</html>"
    for name, data in files.items():
        (project / name).write_bytes(data)
    model.script(calls(*(("read_file", {"path": name}) for name in files)))
    editor = start_editor()
    editor.turn("go")
    load(editor, editor.session)
    editor.turn("again")
    assert not model.refusals
    for request in model.requests[1:]:
        assert [image.size for image in images_in(request)] == [(40, 30), (2000, 50)]
        assert re.findall(r"(\w+)\.\w+ is damaged", str(request)) == ["cut", "text"]


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, {"error": "Invalid content type. image_url is only supported by certain models."}),
        Status(404, {"error": "No endpoints found that support image input"}),
        Status(500, {"error": "image input is not supported - hint: you may need to provide the mmproj"}),
    ],
)
def test_a_model_that_takes_no_pictures_is_told_and_goes_on(agent, model, project, refusal):
    (project / "a.png").write_bytes(encoded())
    model.script(reads("a.png"), refusal)
    assert "Done." in agent.turn("go")
    agent.turn("again")
    assert [len(images_in(request)) for request in model.requests] == [0, 1, 0, 0]
    assert "left out, since this model" in model.tool_results()[0]


def test_older_pictures_make_room_for_new_ones(agent, model, project):
    for width in range(1, 22):
        (project / f"{width}.png").write_bytes(encoded((width, 1)))
    model.script(calls(*(("read_file", {"path": f"{n}.png"}) for n in range(1, 21))), reads("21.png"))
    agent.turn("go")
    assert len(images_in(model.requests[1])) == 20
    assert [image.width for image in images_in(model.requests[2])] == list(range(12, 22))


def test_a_pasted_picture_is_scaled_too(agent, model):
    block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(encoded((9000, 90))).decode()}
    agent.call("session/prompt", {"sessionId": agent.session, "prompt": [block]})
    assert [image.size for image in images_in(model.requests[0])] == [(2000, 20)]


def turned():
    (exif := Image.Exif())[0x112] = 6
    return encoded(kind="JPEG", exif=exif)


def noise():
    pixels = random.Random(1).randbytes(2000 * 2000 * 3)
    Image.frombytes("RGB", (2000, 2000), pixels).save(saved := io.BytesIO(), "BMP")
    return saved.getvalue()


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda: encoded(kind="GIF"), (40, 30)),
        (lambda: encoded(kind="WEBP"), (40, 30)),
        (lambda: encoded(kind="JPEG", mode="CMYK"), (40, 30)),
        (lambda: encoded((1, 9000)), (1, 2000)),
        (turned, (30, 40)),
        (noise, (2000, 2000)),
    ],
)
async def test_any_picture_becomes_one_that_every_api_takes(make, size):
    _, image = await fit_image(make(), "a")
    sent = Image.open(io.BytesIO(base64.b64decode(image.base64)))
    assert (sent.size, sent.get_format_mimetype()) == (size, image.media_type)
    assert sent.format in ("PNG", "JPEG")
    assert sent.mode != "CMYK"
    assert len(image.base64) < 5_000_000


async def test_a_scaled_picture_of_16_bits_keeps_its_greys():
    Image.new("I;16", (4000, 10), 100 * 257).save(saved := io.BytesIO(), "PNG")
    _, image = await fit_image(saved.getvalue(), "a")
    assert Image.open(io.BytesIO(base64.b64decode(image.base64))).convert("L").getpixel((0, 0)) == 100


async def test_a_picture_that_would_fill_the_memory_is_refused():
    Image.new("1", (9000, 9000)).save(saved := io.BytesIO(), "PNG")
    with pytest.raises(SaysoError, match="too many"):
        await fit_image(saved.getvalue(), "a")
