PYTHON ?= python3
BIN := .venv/bin
SUITES := mnist mnist-rounding common-perturbation goodfellow goodfellow-logistic attacks defenses black-box transfer

.PHONY: run test lint leaderboard benchmarks

run: .venv/.core
	$(BIN)/rbl evaluate suites/mnist.yaml

test: .venv/.test
	$(BIN)/pytest -q

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With IMAGENET=PATH, the ImageNet suite is run again too.
leaderboard: .venv/.test
	for suite in $(SUITES); do $(BIN)/rbl evaluate $$suite || exit; done
	$(if $(IMAGENET),$(BIN)/rbl evaluate imagenet-rounding --data $(IMAGENET))
	$(BIN)/rbl report

benchmarks: .venv/.test
	$(BIN)/pip install -q adversarial-robustness-toolbox
	for name in against_peers suites_against_peers overheads against_autoattack; do $(BIN)/python benchmarks/$$name.py || exit; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

# torchattacks pins a requests too old for the rest, and runs without it.
.venv/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[test,lint]'
	$(BIN)/pip install -q --no-deps torchattacks
	touch $@ .venv/.core
