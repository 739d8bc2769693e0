"""The manual's commands, the shell, and the report in a browser."""

import contextlib
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pexpect
from playwright.sync_api import sync_playwright

from conftest import REPOSITORY, blocks

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def opened(path):
    """The page in Chromium. It must ask for nothing else, and raise no error or dialog."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER).new_page()
        events = []
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.on("console", lambda message: events.append(message.text))
        page.on("dialog", lambda dialog: events.append(dialog.message) or dialog.dismiss())
        page.goto(path.as_uri())
        yield page
        assert events == []


def test_the_tutorial_finds_what_was_planted(tutorial):
    bench, printed = tutorial
    assert all(f"target{number}" in printed for number in (1, 2, 3))
    assert "target1" in (bench.folder / "genes.csv").read_text()


def test_other_engines_read_the_lake_as_the_manual_says(tutorial):
    bench, names = tutorial[0], {}
    with contextlib.chdir(bench.folder):
        for block in blocks("docs/other-tools.md", "python"):
            exec(block, names)
        by_sql = names["duckdb"].sql(blocks("docs/other-tools.md", "sql")[0]).fetchall()
    expected = int(bench.run("sql --format tsv", "SELECT count(*) FROM tsel WHERE outlier").stdout.split()[-1])
    assert [len(names[name]) for name in ("by_duckdb", "by_polars", "by_arrow")] == [expected] * 3 and expected > 0
    assert len(by_sql) > 0


def test_the_sharing_example_runs(tutorial):
    bench = tutorial[0]
    program = os.path.join(os.path.dirname(shutil.which("sweeplake")), "examples/shared_sweeps")
    if not os.path.exists(program):
        subprocess.run(["cargo", "build", "--release", "--example", "shared_sweeps"], cwd=REPOSITORY, check=True)
    inputs = ["demo-lake/demo/cohort.vcf.gz", "demo-lake/demo/populations.tsv", "demo-lake"]
    printed = subprocess.run([program, *inputs], cwd=bench.folder, capture_output=True, text=True, check=True).stdout
    assert "enrichment" in printed and "| hard  | forest" in printed


def test_the_report_sorts_and_saves_its_figures(tutorial):
    with opened(tutorial[0].folder / "demo-lake/report.html") as page:
        peaks = page.locator("#candidates tbody td:nth-child(6)")
        for descending in (False, True):
            page.get_by_role("button", name="Peak").click()
            values = [int(text.replace(",", "")) for text in peaks.all_inner_texts()]
            assert values == sorted(values, reverse=descending) and len(values) > 20
        figures = {figure.get_attribute("id") for figure in page.locator("figure").all()}
        wanted = ["genome", "candidate-10", "sharing-hard", "sharing-soft", "fst-heterozygosity", "omega-1", "cline-1"]
        own = ["history", "spectrum", "linkage", "confusion", "roc", "reliability", "coefficients"]
        assert figures >= {*wanted, *(f"population-5-{name}" for name in own)}
        with page.expect_download() as download:
            page.locator("#candidate-1 button").click()
        texts = [element.text.strip() for element in ElementTree.parse(download.value.path()).iter() if element.text]
        assert "P(sweep)" in texts and any("target" in text for text in texts)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_in_the_report_stay_text(bench):
    name = '<img src=x onerror=alert(1)></svg>"'
    bench.genome(110_000)
    (bench.folder / "map").write_text("".join(f"ind{n}\t{name[:-1] if n > 6 else 'x'}\n" for n in range(1, 13)))
    (bench.folder / "genes.bed").write_text("one\t0\t110000\t<script>alert(2)</script>\n")
    bench.run("scan one.vcf --popmap map --genes genes.bed --only fst,env,tsel")
    with opened(bench.folder / "lake/report.html") as page:
        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert all(text in page.inner_text("#candidates") for text in (name[:-1], "<script>alert(2)</script>"))


def test_the_shell_takes_several_lines_and_keeps_its_history(tutorial):
    bench = tutorial[0]

    def converse(*turns):
        shell = pexpect.spawn("sweeplake sql", cwd=bench.folder, env=bench.env | {"TERM": "xterm"}, encoding="utf-8")
        for typed, answer in turns:
            shell.expect_exact(["sweeplake> ", "-> "])
            shell.send(typed + "\r")
            shell.expect_exact(answer)
        shell.expect_exact("sweeplake> ")
        shell.sendline("\\q")
        shell.expect(pexpect.EOF)

    converse(
        ("\\d", "bayes_factors"),
        ("\\d tsel", "Mahalanobis"),
        ("\\r sweep_summary", "forest"),
        ("DROP TABLE fst;", "error"),
        ("SELECT 6 *", "\n"),
        ("7 * 1001;", "42042"),
    )
    # The last entry is \q, and the one before it the statement of two lines.
    converse(("\x1b[A" * 2, "42042"))
