"""The manual's examples run, and its reference is current."""

import re
import runpy
from pathlib import Path

import pytest

import spark_imbal as si

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
PAGES.remove(ROOT / "docs/fraud.md")  # It has a test of its own, which also runs its commands.


def test_the_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"]()


def list_anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / (name or page.name)
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_benchmarks_write_a_figure_into_their_page(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import runner, tables

    # The turns' ratios are 4.5, 2 and 5, although the medians' own ratio is 4.
    times = {"ours": {"clock": [2.0, 4.0, 1.0]}, "imbalanced-learn": {"clock": [9.0, 8.0, 5.0]}}
    times["the floor"] = {"clock": [1.0, 1.0, 0.8]}
    stored = {"speed-smote": {"rows": 2_000, "times": times}}
    assert stored.keys() <= runner.JOBS.keys()
    page = tables.fill_page((ROOT / "docs/benchmarks.md").read_text(encoding="utf-8"), tables.markdown(stored))
    assert "| 2,000 | 2.00 s | imbalanced-learn | 8.00 s | 4.5× faster (2.0 to 5.0) |" in page
    assert "| the floor | 1.00 s | 2.0× slower (1.2 to 4.0) |" in page


def test_the_benchmarks_time_ours_and_the_peer_in_turn(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import harness, races

    monkeypatch.setattr(harness, "FOLDER", tmp_path)
    calls = []
    entrants = {title: lambda _, title=title: calls.append(title) for title in ("ours", "peer")}
    times = races.time_in_turn(harness.Bench(shrink=1, repeats=3), entrants, str(tmp_path))
    assert calls == ["ours", "peer"] * 4  # The first turn warms both up.
    assert [len(each["clock"]) for each in times.values()] == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(spark, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)  # A report is written where the driver runs.
    loans = spark.range(1000, numPartitions=1).selectExpr(
        "id",
        "id % 400 as customer",
        "timestamp_seconds(1700000000 + id * 3600) as issued_at",
        "1000d + pmod(hash(id), 9000) as amount",
        "5 + pmod(hash(id, 1), 2000) / 100 as rate",
        "array('TX', 'NY', 'CA')[int(id % 3)] as state",
        "if(rate + pmod(hash(id, 2), 10) > 28, 'bad', 'good') as status",
    )
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    # Spark resolves a relative path against the folder that its JVM started in.
    code = code.replace('"model"', repr(str(tmp_path / "model"))).replace("every = 1 ", "every = 20 ")
    names = {"si": si, "spark": spark, "loans": loans, "__name__": "__main__"}
    exec(code, names)
    spark.catalog.clearCache()
    if page.stem == "tutorial":
        assert names["result"].metrics["areaUnderROC"] > 0.55
        assert names["alerts"].count() == 20
