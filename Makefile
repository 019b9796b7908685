PYTHON ?= python3
BIN := .venv/bin
WHEEL := .venv-wheel
RULE_TESTS := tests/rules tests/golden $(addprefix tests/market_env/,bidding cluster engine finops market serving)
WHEEL_TESTS := $(RULE_TESTS) tests/old_rules
FAST_TESTS := $(RULE_TESTS) tests/market_env/spaces tests/scenarios/tables tests/scenarios/test_loading.py
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
# The tests start many interpreters, and without cached bytecode each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint docs test-wheel mutants real-model compiled notebooks

demo: .venv/.base
	$(BIN)/gpu-market run open_market --out out/demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The rules and the units, with no training, browser or other process.
test-fast: .venv/.dev
	$(BIN)/pytest --numprocesses 2 $(FAST_TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 check

# The manual as a site, in build/site. A broken link or any other warning fails it.
docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site
	cp build/site/README.html build/site/index.html

# The compiled engine, without the train extra, played from outside the checkout.
test-wheel: $(WHEEL)/.built
	away=$$(mktemp -d) && cp -r tests $$away && cd $$away \
	&& $(CURDIR)/$(WHEEL)/bin/python -c "import market_env; assert market_env.compiled" \
	&& $(CURDIR)/$(WHEEL)/bin/pytest -q --import-mode=importlib $(WHEEL_TESTS) \
	&& $(CURDIR)/$(WHEEL)/bin/gpu-market run tiny --out run \
	&& $(CURDIR)/$(WHEEL)/bin/gpu-market tournament pacing pretrained --seeds 2 --out tournament

mutants: .venv/.dev
	$(BIN)/python benchmarks/mutants.py

# A small real model, served by llama.cpp on loopback, plays a task. It needs micromamba.
real-model: .venv/.dev build/llama/model.gguf
	$(BIN)/python benchmarks/real_model.py build/llama

build/llama/model.gguf:
	micromamba create -qy -p $(CURDIR)/build/llama -c conda-forge --override-channels "llama.cpp=*=cpu*"
	$(BIN)/pip install --quiet gguf
	$(BIN)/python benchmarks/make_gguf.py $@

# For benchmarks and training: a compiled copy that can also import everything in .venv.
compiled: .venv/.dev
	rm -rf build/lib*
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/compiled .
	@echo "Now run with PYTHONPATH=$(CURDIR)/build/compiled"

notebooks: compiled
	PYTHONPATH=$(CURDIR)/build/compiled PATH=$(CURDIR)/$(BIN):$$PATH jupyter nbconvert --to notebook --execute --inplace \
	--ClearMetadataPreprocessor.enabled=True --ClearMetadataPreprocessor.preserve_nb_metadata_mask=kernelspec \
	--ClearMetadataPreprocessor.preserve_nb_metadata_mask=language_info notebooks/*.ipynb

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[train,datasets,llm,dev]"
	touch $@

$(WHEEL)/.built: pyproject.toml setup.py $(shell find agents market_env scenarios -type f -not -name '*.pyc')
	$(PYTHON) -m venv $(WHEEL)
	rm -rf dist build/lib*
	$(WHEEL)/bin/pip wheel --quiet --no-deps --wheel-dir dist .
	$(WHEEL)/bin/pip uninstall --quiet --yes gpu-market
	$(WHEEL)/bin/pip install --quiet dist/*.whl pytest
	touch $@
