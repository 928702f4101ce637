"""The manual's examples run as they stand, and its links lead somewhere.

A page's `python` and `sh` blocks run in order, in a folder that holds only `examples/`. The Python
blocks share their names, and one that follows "in `NAME.py`:" is also saved as that file. What is
only a synopsis, or needs a GPU or the network, is a `text` or `console` block.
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
BLOCK = re.compile(r"(?:in `(\w+\.py)`:\n\n)?^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def run_shell(text):
    """The project's own scripts set up environments and run these tests, so they are left out."""
    text = re.sub(r"(?m)^(?:scripts|\.ci)/.*$", "", text.replace("scripts/run ", ""))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["bash", "-e", "-o", "pipefail", "-c", text]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"PATH": path})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    names = {}
    for number, (name, language, text) in enumerate(BLOCK.findall(page.read_text())):
        if language == "sh":
            run_shell(text)
        else:
            (file := tmp_path / (name or f"block{number}.py")).write_text(text)
            names = runpy.run_path(str(file), names, "__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    links = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
