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


def test_the_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"]()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(spark, tmp_path, page):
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
