"""What the tests of the web inbox share."""

import pytest
from playwright.sync_api import expect

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {
        "viewport": {"width": 360, "height": 740},
        "is_mobile": True,
        "has_touch": True,
        "color_scheme": "dark",
    },
}
INBOX_ONLY = {"editor": {"enabled": False}}
WEB_REPLIES = {"transports": ["web"], "replies": True}
# They run in one worker, which starts one browser.
in_one_browser = pytest.mark.xdist_group("web")
expect.set_options(timeout=30_000)


def button(within, name):
    return within.get_by_role("button", name=name)


def open_cards(page):
    return page.locator(".card:not(.ended)")


def card(page, text):
    return page.locator(".card").filter(has_text=text).last


def centre(control):
    """Where a control is, once it can be pressed."""
    expect(control).to_be_enabled()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
