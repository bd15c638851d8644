"""The docs' links lead somewhere, the index lists every page, and the version is the same everywhere."""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from core import __version__
from tests.support.programs import ROOT

INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "editor-configs" / "vscode" / "README.md"]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The page's links and images that stay in the repository, each as a path and an anchor."""
    everything = [each for block in tokens(page) for each in (block, *(block.children or ()))]
    found = [token.attrs.get("href") or token.attrs.get("src") for token in everything]
    for html in (token.content for token in everything if token.type.startswith("html")):
        found += re.findall(r'(?:href|src)="([^"]+)"', html)
    local = [url for url in map(urlsplit, filter(None, found)) if not url.scheme]
    return [
        ((page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment) for url in local
    ]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    blocks = tokens(page)
    titles = [blocks[index + 1].content for index, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(MANUAL) - {path for path, _ in links(INDEX)} == {INDEX}


def test_the_pages_that_the_source_names_exist():
    packages = ("core", "acp_server", "transport_plugins", "examples", "tests")
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    texts = (path.read_text(encoding="utf-8") for path in [*sources, *PAGES])
    # Tests also make up paths such as this in their projects, so only the names of real pages count.
    names = {page.name for page in MANUAL}
    named = {path for text in texts for path in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text)}
    assert [path for path in named if Path(path).name in names and not (ROOT / path).exists()] == []


def test_the_files_that_the_architecture_names_exist():
    text = next(page for page in MANUAL if page.name == "architecture.md").read_text(encoding="utf-8")
    sources = [path.as_posix() for name in ("core", "acp_server") for path in (ROOT / name).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", text)
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in sources)] == []


def test_the_changelog_and_the_extension_have_this_version():
    extension = json.loads((ROOT / "editor-configs/vscode/package.json").read_text(encoding="utf-8"))
    newest = re.findall(r"(?m)^## (\S+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))[0]
    assert (newest, extension["version"]) == (__version__, __version__)
