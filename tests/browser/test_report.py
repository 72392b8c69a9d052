"""The report in a real browser and on paper, and its LaTeX and PDF files in the programs that read them.

Needs the installed package, Playwright, and `chromium`, `pdflatex` and poppler's tools on PATH. `.ci/run` runs these.
"""

import csv
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import Browser, Dialog, Locator, Page, sync_playwright

ATTACK = '</script><img src=x onerror=alert(1)> "q" \\input{x} $a_b^c & 50% #1 (λ) --'
ALPHABETS = "".join(map(chr, [*range(0x21, 0x7F), *range(0xA1, 0x180), *range(0x391, 0x3CA)])) + "≤⟨m²⟩₁ 中"

WIDE = ", ".join(
    f"{{column: {name}, where: {{temperature: {temperature}}}}}"
    for name in ("energy", "magnetization", "vorticity", "kappa")
    for temperature in (0.5, 1, 1.5)
)

EXPERIMENT = f"""
description: '{ATTACK}'
sweep:
  seed: [0, 1]
  gamma: {{few: 60, more: 200, '{ATTACK}': 1000, 7: 90, 10: 120}}
stages:
  truth: {{kind: mcmc, size: 4, temperatures: [0.5, 1, 1.5], samples: 500}}
  other: {{kind: mcmc, size: 4, temperatures: [0.5, 1, 1.5], samples: 300, seed: $seed, burn_in: $gamma}}
  scores: {{kind: metrics, inputs: {{samples: other, reference: truth}}, zones: {{cold: 0.5}}}}
  report:
    kind: report
    inputs: {{results: [scores, truth]}}
    published: [{{source: '{ATTACK}', stage: scores, axes: {{gamma: few}}, values: {{overlap_energy: 12.34}}}}]
    tables:
      - {{name: scores, stage: scores, columns: [overlap_energy, distance_energy]}}
      - name: wide
        stage: scores
        columns: [{WIDE}]
      - {{name: letters, stage: scores, columns: [{{column: overlap_energy, label: '{ALPHABETS.replace("'", "''")}'}}]}}
    figures:
      - {{name: energy, width: 178, panels: [{{stage: scores, y: energy, where: {{seed: 0}}, title: '{ATTACK}'}}]}}
"""


def run(*command: str, folder: Path) -> str:
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def results(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("project")
    (folder / "e.yaml").write_text(EXPERIMENT, encoding="utf-8")
    run("xyexp", "run", "e.yaml", folder=folder)
    return folder / "results/e"


@pytest.fixture(scope="module")
def address(results: Path, tmp_path_factory: pytest.TempPathFactory) -> str:
    """That of the page, away from all other files."""
    return Path(shutil.copy(results / "report.html", tmp_path_factory.mktemp("alone"))).as_uri()


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser: Browser, address: str) -> Iterator[Page]:
    """The page at 1300 px. A test fails if it raises an error, opens a dialog or asks for anything else."""
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    faults: list[object] = []

    def dismiss(dialog: Dialog) -> None:
        faults.append(dialog.message)
        dialog.dismiss()

    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", dismiss)
    page.on("request", lambda request: faults.append(request.url) if request.url != address else None)
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def download(page: Page, label: str) -> Path:
    with page.expect_download() as waiting:
        page.locator(".drawn").first.get_by_role("link", name=label).click()
    return waiting.value.path()


def column(table: Locator, place: int) -> list[float]:
    cells = table.locator(f"tr.plain:visible td:nth-of-type({place})").all_inner_texts()
    return [float(cell.split()[0]) for cell in cells]


def test_tables_sort_with_the_best_first_and_filter(page: Page) -> None:
    table = page.locator("table").first
    table.get_by_role("button", name="overlap e").click()
    falling = column(table, 1)
    assert len(set(falling)) > 2 and falling == sorted(falling, reverse=True)
    page.keyboard.press("Enter")
    assert column(table, 1) == sorted(falling)
    table.get_by_role("button", name="distance e").click()
    assert column(table, 2) == sorted(column(table, 2))
    assert table.locator("tr.plain:has(+ .published) th").first.inner_text() == "few"
    assert table.locator("tr").last.get_attribute("class") == "ceiling"

    page.get_by_role("searchbox").first.fill("gamma=10")
    assert table.locator("tbody tr:visible th:first-child").all_inner_texts() == ["10", "ceiling"]


def test_a_row_leads_to_its_jobs(page: Page) -> None:
    page.locator("tr.plain", has_text="more").first.get_by_role("link").click()
    details = page.locator(".case:target")
    details.wait_for(state="visible")
    assert "scores[gamma=more,seed=1]" in details.inner_text() and re.search("[0-9a-f]{64}", details.inner_text())


def test_a_figure_gives_the_stages_numbers_and_its_own_file(page: Page, results: Path) -> None:
    stated = [row for row in read_csv(results / "scores/metrics.csv") if row["seed"] == "0"]
    given = {row["temperature"]: row for row in read_csv(download(page, "CSV"))}
    assert len(stated) == 15 and len(given) == 3
    for row in stated:
        label = f"γ = {row['gamma']}" if row["gamma"].isdigit() else row["gamma"]
        assert given[row["temperature"]][label] == row["energy"]
        assert given[row["temperature"]]["Monte Carlo"] == row["reference_energy"]

    ours, files = (ElementTree.parse(path).iter() for path in (download(page, "SVG"), results / "figures/energy.svg"))
    assert [(one.tag, one.attrib, one.text) for one in ours] == [(one.tag, one.attrib, one.text) for one in files]

    panel = page.locator(".panel").first
    panel.hover()
    shown = panel.get_by_role("status").inner_text()
    assert shown.startswith("temperature = 1\n") and f"{ATTACK}: {float(given['1'][ATTACK]):.5g} ±" in shown
    panel.focus()
    page.keyboard.press("ArrowRight")
    assert panel.get_by_role("status").inner_text().startswith("temperature = 1.5\n")


def test_without_scripts_it_still_gives_a_csv_and_prints_every_value(
    browser: Browser, address: str, results: Path, tmp_path: Path
) -> None:
    page = browser.new_page(java_script_enabled=False)
    page.goto(address)
    assert download(page, "CSV").read_bytes() == (results / "figures/energy.csv").read_bytes()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = run("pdftotext", "-raw", "page.pdf", "-", folder=tmp_path)
    number = re.compile(r"\d+(?:\.\d+)?")
    values = Counter(number.findall(" ".join(page.locator("td").all_text_contents())))
    assert values.total() > 250 and not values - Counter(number.findall(printed))
    # These stand in sections that are closed on the screen.
    keys = page.locator(".case dd code").all_text_contents()
    assert len(keys) == 21 and all(key in "".join(printed.split()) for key in keys)


def test_on_a_phone_nothing_leaves_the_window_and_each_score_has_its_heading(page: Page) -> None:
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    wide = page.locator("table").nth(1).locator("td").first
    assert "energy" in wide.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_in_dark_mode_figures_are_light_on_dark(page: Page) -> None:
    page.emulate_media(color_scheme="dark")
    ink = page.locator(".panel text").first.evaluate("text => getComputedStyle(text).color")
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert min(map(int, re.findall(r"\d+", ink))) > 200 and max(map(int, re.findall(r"\d+", paper))) < 50


def test_the_users_text_stays_text(page: Page, results: Path) -> None:
    assert page.locator("h1").inner_text() == ATTACK and page.locator("img").count() == 0
    assert ATTACK in run("pdftotext", "-raw", "energy.pdf", "-", folder=results / "figures")


def test_the_latex_compiles_with_a_figure_whose_typeface_is_embedded(results: Path, tmp_path: Path) -> None:
    compared = run("xyexp", "compare", "e.yaml", "--format", "latex", folder=results.parent.parent)
    tables = "\n\n".join((results / f"tables/{name}.tex").read_text("utf-8") for name in ("scores", "wide", "letters"))
    shutil.copy(results / "figures/energy.pdf", tmp_path)
    preamble = r"\documentclass{article}\usepackage{graphicx}\begin{document}\pdfpagewidth=200cm"
    document = f"{preamble}\n{tables}\n\n{compared}\n\\includegraphics{{energy.pdf}}\\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex", folder=tmp_path)
    assert "warning" not in log.lower() and "Missing character" not in (tmp_path / "paper.log").read_text("latin-1")
    printed = run("pdftotext", "-raw", "paper.pdf", "-", folder=tmp_path)
    assert "input{x}" in printed and "50% #1 (λ)" in printed and "12.34" in printed

    assert re.search(r"DejaVuSans .* yes +yes +yes", run("pdffonts", "energy.pdf", folder=tmp_path))
    assert "Page size:       504.567 x" in run("pdfinfo", "energy.pdf", folder=tmp_path)
