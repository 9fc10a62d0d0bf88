# Every target sets up what it needs: a virtual environment, and Java 17+ if there is none.
PYTHON ?= python3
BIN := .venv/bin
OLD_BIN := .venv-lowest/bin
LAKE_BIN := .venv-lakes/bin
WITH_JAVA := bash scripts/with-java.sh
# One Spark session keeps little more than one core busy, so two share the test files.
PYTEST := $(WITH_JAVA) $(BIN)/pytest --numprocesses 2 --dist loadfile
CONTRACT := tests/test_contract.py tests/cases/test_transport.py
ORACLES := tests/sampling/test_family.py tests/evaluation/test_evaluate.py tests/workflow/test_splits.py
ALERTS := tests/test_serving_contract.py tests/evaluation/test_audit.py tests/evaluation/test_budgets.py

.PHONY: demo test test-all test-slow test-tiny test-connect test-lowest test-overwrites test-delta test-lakes lint generated bench

demo: .venv/.has-demo
	$(WITH_JAVA) $(BIN)/spark-imbal demo --overwrite

test: .venv/.has-dev
	$(PYTEST) -m "not slow"

test-all: test .venv-lowest/.ready .venv-lakes/.ready
	$(MAKE) test-slow
	$(MAKE) test-tiny
	$(MAKE) --jobs 2 test-connect test-lowest test-overwrites test-delta

test-slow: .venv/.has-dev
	$(PYTEST) -m slow --ignore tests/production/test_delta.py

# With tiny limits, small tables take the paths of large ones.
test-tiny: .venv/.has-dev
	TEST_TINY_LIMITS=1 TEST_COMPILED=1 $(PYTEST) --dist worksteal -m "not slow and not once" tests/test_contract.py \
		$(ORACLES) tests/test_large_paths.py

test-connect: .venv/.has-dev
	TEST_SPARK_CONNECT=1 $(WITH_JAVA) $(BIN)/pytest -m "not slow and not once" $(CONTRACT) $(ALERTS) \
		tests/cases/test_labels.py tests/cases/test_changing_tables.py tests/production/test_serverless.py \
		tests/features/test_history.py

# The lowest version of everything that pyproject.toml declares.
test-lowest: .venv-lowest/.ready
	TEST_COMPILED=1 $(WITH_JAVA) $(OLD_BIN)/pytest -m "not once" $(CONTRACT) tests/kernels/test_versions.py \
		tests/cli/test_alerts.py tests/cases/test_names.py tests/features/test_history.py

# Real Delta, Iceberg and Hive tables. Their JARs, about 140 MB, come from Maven Central.
test-overwrites: .venv-lakes/.ready
	$(WITH_JAVA) $(LAKE_BIN)/pytest tests/lakes/test_overwrites.py

# Delta trails the newest PySpark.
test-delta: .venv-lowest/.ready
	$(WITH_JAVA) $(OLD_BIN)/pytest tests/production/test_delta.py

# S3, Iceberg, Delta, Hive and YARN, each started on 127.0.0.1. Their JARs, about 1 GB, come from Maven Central.
test-lakes: .venv-lakes/.ready .venv-lowest/.ready
	$(WITH_JAVA) $(LAKE_BIN)/pytest tests/lakes
	$(WITH_JAVA) $(OLD_BIN)/pytest tests/lakes/test_catalogs.py

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The type stub, the reference page, and saved models of a new format. A test fails when one is stale.
generated: .venv/.has-dev
	$(BIN)/python scripts/write_stubs.py
	$(BIN)/python docs/write_reference.py
	PYTHONPATH=tests $(WITH_JAVA) $(BIN)/python tests/compatibility/record.py

bench: .venv/.has-bench
	$(WITH_JAVA) $(BIN)/python -m benchmarks $(ARGS)

.venv/.has-%: pyproject.toml
	bash scripts/make-env.sh .venv $(PYTHON) --editable ".[$*]"
	@touch $@

.venv-lowest/.ready: pyproject.toml
	bash scripts/make-env.sh .venv-lowest python3.10 --resolution lowest-direct --editable ".[delta]" \
		"pytest>=8" "pytest-timeout>=2.3" "hypothesis>=6.100"
	@touch $@

# Iceberg and Delta trail the newest PySpark.
.venv-lakes/.ready: pyproject.toml
	bash scripts/make-env.sh .venv-lakes $(PYTHON) --editable ".[delta]" "pyspark==4.1.*" "moto[server]" \
		pytest pytest-timeout hypothesis
	@touch $@
