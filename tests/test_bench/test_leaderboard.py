import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from synthetic import white_box

from bench.results.standings import standings
from bench.results.store import Store

HOSTILE = ["=1+1", "<script>alert(1)</script>", "a|b", "50%_c&d", r"\input{x} $_^~#[*]"]


def put(*records):
    for record in records:
        Store(Path("results/eval")).put(record)


def first(count, images=1000):
    return np.arange(images) < count


def board(cli):
    return list(csv.DictReader(io.StringIO(cli("leaderboard", "--format", "csv").out)))


def test_a_weak_attack_cannot_buy_a_rank(cli):
    put(white_box("untested", first(900), attack="pgd"), white_box("good", first(500)), white_box("poor", first(100)))
    assert [(row["Rank"], row["Model"], row["Attacks"]) for row in board(cli)] == [
        ("1", "good", "cascade"),
        ("2", "poor", "cascade"),
        ("3", "untested", "pgd"),
    ]


def test_robust_accuracy_is_the_per_image_worst_case(cli):
    put(white_box("m", first(500)), white_box("m", ~first(100), attack="square"), white_box("m", ~first(150), eps=0.01))
    row = next(row for row in board(cli) if "8/255" in row["Table"])
    assert (row["Robust accuracy"], row["Robust accuracy: images"]) == ("35", "1000")


def test_only_like_is_ranked_with_like(cli):
    put(
        white_box("a", first(5)),
        white_box("b", first(5), eps=0.1),
        white_box("c", first(5, 200), norm="l1"),
        white_box("d", first(5), norm="l2"),
    )
    put(white_box("e", first(900), protocol="as-published"))
    rows = board(cli)
    assert (len({row["Table"] for row in rows}), {row["Rank"] for row in rows}) == (4, {"1"})
    assert sorted(row["Model"] for row in rows) == ["a", "b", "c", "d"]


def test_a_model_is_also_ranked_on_the_part_of_its_images_that_another_faced(cli):
    put(white_box("all", ~first(150)), white_box("all", first(200, 200), "fgsm"), white_box("few", first(60, 200)))
    rows = [(row["Model"], row["Robust accuracy"], row["Robust accuracy: images"]) for row in board(cli)]
    assert rows == [("all", "85", "1000"), ("few", "30", "200"), ("all", "25", "200")]


def test_only_real_gaps_are_marked_and_seeds_are_shown_apart(cli):
    put(white_box("a", first(503)), white_box("b", first(500)), white_box("c", first(470)))
    put(*(white_box("d", first(count), seed=count) for count in (400, 440, 480)))
    rows = board(cli)
    assert [row["Clearly above"] for row in rows] == ["3", "3", "-", "-"]  # d's seeds spread too far for c's lead
    assert (rows[3]["Seeds"], rows[3]["Robust accuracy"], rows[3]["Robust accuracy: seed spread"]) == ("3", "44", "4")


def test_folders_merge_by_copying(cli):
    put(white_box("here", first(5)))
    Store(Path("elsewhere/eval")).put(white_box("there", first(9)))
    shutil.copytree("elsewhere", "results", dirs_exist_ok=True)
    assert [row["Model"] for row in board(cli)] == ["there", "here"]


@pytest.fixture
def hostile(cli):
    put(*(white_box(name, first(100 * index)) for index, name in enumerate(reversed(HOSTILE), 1)))


def test_names_stay_plain_text_in_csv_and_markdown(cli, hostile):
    from markdown_it import MarkdownIt

    assert [row["Model"] for row in board(cli)] == ["'=1+1", *HOSTILE[1:]]
    cells = [
        token
        for token in MarkdownIt("commonmark").enable("table").parse(cli("leaderboard").out)
        if token.type == "inline"
    ]
    assert {child.type for cell in cells for child in cell.children} == {"text"}
    assert set(HOSTILE) <= {"".join(child.content for child in cell.children) for cell in cells}


def test_names_stay_plain_text_in_latex(cli, hostile, compile_latex):
    printed = re.sub(r"\s", "", compile_latex(cli("leaderboard", "--format", "tex").out))
    assert all(name.replace(" ", "") in printed for name in HOSTILE[:4])
    assert r"\input{x}" in printed


def test_the_page_in_a_browser(cli, hostile):
    browser, playwright = shutil.which("chromium"), pytest.importorskip("playwright.sync_api")
    if not browser:
        pytest.skip("needs chromium")
    shutil.copytree(Path(__file__).parents[1] / "samples" / "results", "results", dirs_exist_ok=True)
    assert cli("report").status == 0
    with playwright.sync_playwright() as driver:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        page = driver.chromium.launch(executable_path=browser, args=quiet).new_page(
            viewport={"width": 360, "height": 700}, offline=True
        )
        trouble = []
        page.on("dialog", trouble.append)
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("data:") or trouble.append(request.url))
        page.goto(url := Path("reports/index.html").resolve().as_uri())
        table = page.locator("#leaderboard table").first
        assert table.locator("td:nth-child(2)").all_inner_texts() == HOSTILE
        table.get_by_text("Rank").click()
        assert table.locator("td:nth-child(2)").all_inner_texts() == HOSTILE[::-1]
        table.locator("td[title]").first.click()
        assert page.locator("#command").inner_text().startswith("bench eval")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
        assert trouble == [url]


def test_no_results(cli):
    assert cli("leaderboard").status == cli("report").status == 2
    assert subprocess.run(["bench", "check"], capture_output=True).returncode == 1


def test_shipped_black_box_figures_rest_on_both_kinds_of_surrogate():
    boards = standings([Store(Path(__file__).parents[2] / "results" / "quick")]).values()
    figures = [figure for ranked in boards for standing in ranked if (figure := standing.black_box())]
    assert any(", BN" in figure.records[0].model.name for figure in figures)
    for figure in figures:
        assert {record.source.name[:3] for record in figure.records} == {"Ori", "C=1"}
