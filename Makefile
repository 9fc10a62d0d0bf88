# Every target sets up what it needs: a virtual environment, and Java 17+ if there is none.
PYTHON ?= python3
BIN := .venv/bin
OLD_BIN := .venv-spark35/bin
WITH_JAVA := bash scripts/with-java.sh
# One Spark session keeps little more than one core busy, so two share the test files.
PYTEST := $(WITH_JAVA) $(BIN)/pytest --numprocesses 2 --dist loadfile
CONTRACT := tests/test_contract.py
ORACLES := tests/sampling/test_family.py tests/evaluation/test_evaluate.py tests/workflow/test_splits.py
ALERTS := tests/test_serving_contract.py tests/evaluation/test_audit.py tests/evaluation/test_budgets.py

.PHONY: demo test test-all test-slow test-tiny test-connect test-spark35 lint generated bench

demo: .venv/.has-demo
	$(WITH_JAVA) $(BIN)/spark-imbal demo --overwrite

test: .venv/.has-dev
	$(PYTEST) -m "not slow"

test-all: test .venv-spark35/.ready
	$(MAKE) test-slow
	$(MAKE) test-tiny
	$(MAKE) --jobs 2 test-connect test-spark35

test-slow: .venv/.has-dev
	$(PYTEST) -m slow --ignore tests/production/test_delta.py

# With tiny limits, small tables take the paths of large ones.
test-tiny: .venv/.has-dev
	TEST_TINY_LIMITS=1 $(PYTEST) -m "not slow" $(CONTRACT) $(ORACLES) tests/test_large_paths.py

test-connect: .venv/.has-dev
	TEST_SPARK_CONNECT=1 $(WITH_JAVA) $(BIN)/pytest -m "not slow" $(CONTRACT) $(ALERTS)

# Delta is tested here because delta-spark trails the newest PySpark.
test-spark35: .venv-spark35/.ready
	$(WITH_JAVA) $(OLD_BIN)/pytest $(CONTRACT)
	$(WITH_JAVA) $(OLD_BIN)/pytest tests/production/test_delta.py

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The type stub, the reference page and the record of public names. A test fails when one is stale.
generated: .venv/.has-dev
	$(BIN)/python scripts/write_stubs.py
	$(BIN)/python docs/write_reference.py
	PYTHONPATH=tests $(WITH_JAVA) $(BIN)/python tests/compatibility/record.py

bench: .venv/.has-bench
	$(WITH_JAVA) $(BIN)/python -m benchmarks $(ARGS)

.venv/.has-%: pyproject.toml
	bash scripts/make-env.sh .venv $(PYTHON) --editable ".[$*]"
	@touch $@

.venv-spark35/.ready: pyproject.toml
	bash scripts/make-env.sh .venv-spark35 python3.10 --editable ".[delta]" "pyspark==3.5.*" "delta-spark==3.3.2" \
		pytest pytest-timeout hypothesis
	@touch $@
