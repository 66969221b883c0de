PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start the service a hundred times, which must not compile its Python each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint test test-first test-timely test-patient faults bench bundle

install: .venv/.installed

demo: install
	$(BIN)/cortimap demo $(if $(PORT),--port $(PORT))

lint: .venv/.dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports
	$(BIN)/npm run --silent check

# Tests that watch the clock run at full priority, and the others in the time that those leave.
TIMELY := tests/deploy/test_deploy_files.py tests/formats tests/camera/sources tests/camera/recording tests/service tests/faults
FIRST := tests/docs

# The first tests compile the kernels beside the lint, so that the two lanes do not each compile them.
test: .venv/.dev
	$(MAKE) --jobs 2 --keep-going --output-sync lint test-first
	$(MAKE) --jobs 2 --keep-going --output-sync test-timely test-patient

test-first: .venv/.dev
	$(BIN)/pytest $(FIRST)

test-timely: .venv/.dev
	$(BIN)/pytest $(TIMELY)

test-patient: .venv/.dev
	OMP_WAIT_POLICY=passive nice -n 19 $(BIN)/pytest $(addprefix --ignore ,$(FIRST) $(TIMELY))

# The long versions of the fault suite, and the soak run.
faults: .venv/.dev
	$(BIN)/pytest tests/faults tests/service/cases/test_sequences.py --long

bench: .venv/.bench
	$(BIN)/python -m bench.kernels
	$(BIN)/python -m bench.networks
	$(BIN)/python -m bench.forests
	$(BIN)/python -m bench.evaluation
	$(BIN)/python -m bench.live
	$(BIN)/python -m bench.commands
	$(BIN)/python -m bench.cubes speed
	$(BIN)/python -m bench.operation cost
	$(BIN)/python -m bench.perfusion cost
	$(BIN)/python -m bench.navigation speed
	$(BIN)/python -m bench.recording
	$(BIN)/python -m bench.spectra
	$(BIN)/python -m bench.spectra_preparation

# Wheels that install with no network, on machines like this one.
BUNDLE ?= dist/bundle
EXTRAS ?= camera,dicom,spectra
bundle: | $(BIN)/python
	rm -rf build
	$(BIN)/python -m pip wheel --quiet --constraint constraints.txt --wheel-dir '$(BUNDLE)' '.[$(EXTRAS)]'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --no-compile --editable '.[dev]'
	@# Only this older wheel has TLSimu, the simulated producer that reaches 2048×1088.
	-$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/tlsimu genicam==1.4.0
	@# It needs an older Typer than ours, so it lives apart.
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/client-generator openapi-python-client==0.29.1
	touch .venv/.installed $@

.venv/.bench: .venv/.dev
	$(PIP) --editable '.[bench]'
	touch $@

node_modules/.installed: package.json | .venv/.dev
	$(BIN)/npm install --silent --no-audit --no-fund
	touch $@
