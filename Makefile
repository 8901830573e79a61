PYTHON ?= python3
TORCH ?= 2.13.0
# BUILD=cpu or, for an older driver or card, BUILD=cu126 takes torch from pytorch.org. Empty takes PyPI's build.
BUILD ?=
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-torch-$(TORCH)$(BUILD)
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
TORCH_FROM := $(if $(BUILD),torch==$(TORCH)+$(BUILD) --index-url https://download.pytorch.org/whl/$(BUILD),torch==$(TORCH))

.PHONY: run test lint bench setup

run: setup  ## train and test HySAE on the built-in demo data
	$(BIN)/python run.py

test: setup
	$(BIN)/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup  ## ARGS="--help" lists the parts and inputs
	$(BIN)/python experiments/bench.py $(ARGS)

setup: $(INSTALLED)

# torch goes in first, so that its version is the one chosen here and not the newest.
$(INSTALLED): pyproject.toml
	@if ! $(BIN)/python $(SUPPORTED) 2>/dev/null; then \
		$(PYTHON) $(SUPPORTED) || { echo "kgframework needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.13"; exit 1; }; \
		$(PYTHON) -m venv $$(test -f $(VENV)/pyvenv.cfg && echo --clear) $(VENV); \
	fi
	rm -f $(VENV)/.installed-*
	$(BIN)/python -m pip install --quiet $(TORCH_FROM)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
