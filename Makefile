PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo quick test pytest lint install pins

demo: install
	$(BIN)/hpo run examples/demo.yaml

test: lint pytest

# Lint, and the tests that need neither Ray nor a browser.
quick: PYTEST_FLAGS = -m 'not cluster and not browser' --dist worksteal
quick: export OMP_NUM_THREADS = 1
quick: test

pytest: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

# The comparisons with the alternatives. Choose among them as in `make bench BENCH=lshade`.
BENCH ?= overhead isolation mealpy_peer lshade sampler_cost auto_cost \
	neural_training npc_simulation signals hkelm loading

bench: install
	@for name in $(BENCH); do printf '\n## %s\n\n' $$name; $(BIN)/python benchmarks/$$name.py || exit; done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins what is installed in .venv.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' >constraints.txt
