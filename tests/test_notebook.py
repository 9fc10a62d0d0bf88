from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from quick import QUICK_JAVA

NOTEBOOK = Path(__file__).parents[1] / "examples" / "loans.ipynb"

CHECKS = """
from sklearn.metrics import roc_auc_score

before, after = (one.transform(test).toPandas().sort_values("id") for one in (model, loaded))
assert before["score"].tolist() == after["score"].tolist()
assert before["prediction"].tolist() == after["prediction"].tolist()

bad, flagged = after["Class"] == "bad", after["prediction"] == "bad"
assert evaluation.metrics["cost"] == after["funded_amnt"][bad & ~flagged].sum() + 1000 * (flagged & ~bad).sum()
assert roc_auc_score(bad, after["score"]) > 0.68
assert abs(after["score"].mean() - bad.mean()) < 0.015
assert comparison.table["mean"].notna().all()
"""


def test_the_notebook_is_stored_without_outputs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert [cell.outputs for cell in notebook.cells if cell.get("outputs")] == []


@pytest.mark.slow
def test_the_notebook_goes_from_a_raw_table_to_a_saved_model(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", QUICK_JAVA)
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()

    def shown(source):
        (cell,) = (cell for cell in notebook.cells if cell.cell_type == "code" and source in cell.source)
        return {kind: content for output in cell.outputs for kind, content in output.get("data", {}).items()}

    assert "rare-event" in shown("si.compare(")["text/html"]
    assert "averagePrecision" in shown("si.evaluate(")["text/html"]
    assert "image/png" in shown("plot_ranking")
    assert "image/png" in shown("plot_calibration")
    assert (tmp_path / "build" / "loan-model" / "metadata").is_dir()
