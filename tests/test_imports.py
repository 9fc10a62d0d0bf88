import subprocess
import sys


def test_pyspark_is_imported_only_when_a_spark_stage_is_used():
    program = """
import sys
import spark_imbal as si

si.Costs(1, 2), si.ImbalError
print("pyspark" in sys.modules)
si.SMOTE
print("pyspark" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]


def test_the_workers_that_make_rows_do_not_import_pyspark_ml():
    modules = "spark_imbal.neighbours.synthesis, spark_imbal.sampling.smoothing"
    program = f"import sys, {modules}; print('pyspark.ml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False"]
