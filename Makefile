PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/installed

export VENV

.PHONY: demo test test-fast test-python test-r coverage check-r check-install docs document lint
.PHONY: bench bench-r bench-accuracy bench-atlas bench-paper bench-evidence bench-cli bench-de bench-labels
.PHONY: bench-conclusions bench-gaps bench-everything
.PHONY: bench-uncertainty bench-overview

demo: $(READY)
	$(BIN)/python examples/demo.py build/demo.png

test: test-python test-r

test-python: $(READY)
	$(BIN)/python -m pytest

test-fast: $(READY)
	$(BIN)/python -m pytest -m "not slow and not data"

coverage: $(READY)
	$(BIN)/coverage run -m pytest
	$(BIN)/coverage report
	$(BIN)/coverage html

test-r: $(READY)
	tools/test-r

check-r: $(READY)
	tools/check-r

check-install: $(READY)
	tools/check-install

docs: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" python -m sphinx --fail-on-warning --fresh-env --quiet docs build/docs

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

document: $(READY)
	tools/setup-r
	tools/r-lane new Rscript -e 'roxygen2::roxygenise(load_code = "source")'

bench: $(READY)
	$(BIN)/python -m benchmarks.speed

bench-accuracy: $(READY)
	$(BIN)/python -m benchmarks.accuracy

bench-conclusions: $(READY)
	$(BIN)/python -m benchmarks.conclusions
	$(BIN)/python -m benchmarks.retention

bench-overview: $(READY)
	$(BIN)/python -m benchmarks.overview

bench-paper: $(READY)
	$(BIN)/python -m benchmarks.paper

bench-evidence: $(READY)
	$(BIN)/python -m benchmarks.evidence

bench-de: $(READY)
	Rscript -e 'library(edgeR)' || { apt-get update -q && apt-get install -qy r-bioc-edger; }
	$(BIN)/python -m benchmarks.differential_expression

bench-uncertainty: $(READY)
	$(BIN)/python -m benchmarks.uncertainty

bench-cli: $(READY)
	$(BIN)/python -m benchmarks.command_line

bench-labels: $(READY)
	$(BIN)/python -m benchmarks.labels
	$(BIN)/python -m benchmarks.labels_at_scale

bench-gaps: $(READY)
	$(BIN)/python -m benchmarks.missing_tabular
	$(BIN)/python -m benchmarks.missing_time_series

bench-everything: $(READY)
	tools/setup-r
	tools/r-lane new R CMD INSTALL --clean .
	$(BIN)/python -m benchmarks.everything $(ARGS)

bench-atlas: $(READY)
	$(BIN)/python -m benchmarks.atlas

bench-r: $(READY)
	tools/setup-r
	tools/r-lane new R CMD INSTALL --clean .
	tools/r-lane new Rscript benchmarks/r_speed.R

# The Python package has a copy of the R code that reads containers.
$(READY): .python-version pyproject.toml constraints.txt $(wildcard R/co*.R)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
