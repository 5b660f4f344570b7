"""The docs' examples run as written."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = {path.read_text("utf-8") for path in (DOCS / "examples").glob("*.*")}


@pytest.mark.parametrize("page", ["evaluating", "extending", "records"])
def test_examples(page, cli, monkeypatch):
    shutil.copytree(DOCS / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "sh":
            result = cli(*shlex.split(code)[1:])
            assert (result.status, bool(result.out)) == (0, True), result.err
        elif page == "extending":
            assert code in EXAMPLES
        else:
            exec(code, {})
    sys.modules.pop("model", None)


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
