"""Each page prints what it shows. PAGE.py, beside this file, sets the scene for docs/PAGE.md."""

import runpy
from pathlib import Path

import pytest

from support.box import REPOSITORY
from support.guides import fences, follow

PAGES = sorted((REPOSITORY / "docs").glob("*.md"))
GUIDES = [page for page in PAGES if any(fence.info == "console" for fence in fences(page))]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_page_prints_what_it_shows(page, box, model):
    scene = Path(__file__).with_name(f"{page.stem.replace('-', '_')}.py")
    runpy.run_path(str(scene))["prepare"](box, model)
    assert follow(page, box) == []
    assert model.replies == []
