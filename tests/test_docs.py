"""The manual's examples run as they stand and print what it shows, and its links lead somewhere.

A page's `python` and `sh` blocks run in order, in a folder that holds only `examples/`; for a
tutorial, nothing. The Python blocks share their names. A block that follows "in `NAME`:" is saved
as that file. One that directly follows a `sh` block is a part of its output, in which `…` stands
for anything. What is only a synopsis, or needs a GPU or the network, is `text` or `console`.
"""

import os
import re
import runpy
import shutil
import subprocess
import sysconfig

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:in `(?P<name>[\w.]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```$"
    r"(?:\n\n```(?:text|mlir)\n(?P<shown>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)


def run_shell(text, folders):
    """The project's own scripts set up environments and run these tests, so they are left out."""
    text = re.sub(r"(?m)^(?:scripts|\.ci)/.*$", "", text.replace("scripts/run ", ""))
    path = os.pathsep.join([*folders, sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["bash", "-e", "-o", "pipefail", "-c", text]
    return subprocess.check_output(command, text=True, timeout=300, env=os.environ | {"PATH": path})


def pattern_of(shown):
    """Blanks may differ."""
    parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("…"))
    return "(?s)" + ".*?".join(parts)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|sh)", page.read_text())],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    is_tutorial, names, folders = page.name.startswith("tutorial"), {}, []
    if not is_tutorial:
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        folders.append(request.getfixturevalue("warm_tools"))
    for number, (name, language, text, shown) in enumerate(BLOCK.findall(page.read_text())):
        (file := tmp_path / (name or f"block{number}.py")).write_text(text)
        if language == "sh":
            output = run_shell(text, folders)
            assert re.search(pattern_of(shown), output), output
        elif language == "python" and not is_tutorial:  # A tutorial's commands run its files.
            names = runpy.run_path(str(file), names, "__main__")


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for link, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        target = page.parent / link if link else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (link, anchor)
