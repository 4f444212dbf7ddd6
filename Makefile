# make crawl-snapshot                            curate the synthetic sample, offline
# make crawl-snapshot SNAPSHOT=latest LIMIT=2    two files of the newest real snapshot
#     also: OUT=folder RECIPE=fineweb MIRROR=url WORKERS=8 ARGS='--set language.keep=[en]'
#     and to train on it: TRAIN=124m SFT=chats.jsonl DPO=pairs.jsonl RANKS=8
# make train                                     curate the sample, then pretrain, SFT and DPO with `tiny`
# make dashboard                                 look at every run under runs/; also DIRS=... PORT=8787
# make serve                                     curate each new snapshot on a schedule; also CONFIG=service.yaml
# make check-gpu                                 every GPU test, then the training benchmark
# make check-install PYTHON=python3.14           install the last commit afresh and use it; also EXTRAS=train
# make test | test-gpu | lint | docs | bench | bench-train | bench-dashboard | bench-scale | bench-rerun
#    | bench-extraction | bench-generate | bench-recipes | models

PYTHON ?= python3
SHARED ?= ../shared
OUT ?= runs/$(or $(SNAPSHOT),sample)
CONFIG ?= service.yaml
SAMPLE := runs/sample-data
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

FLAGS = --out '$(OUT)' $(if $(RECIPE),--recipe '$(RECIPE)') $(if $(LIMIT),--limit '$(LIMIT)') \
	$(if $(WORKERS),--workers '$(WORKERS)') $(if $(TRAIN),--train '$(TRAIN)') $(if $(SFT),--sft '$(SFT)') \
	$(if $(DPO),--dpo '$(DPO)') $(if $(RANKS),--ranks '$(RANKS)') $(ARGS)

.PHONY: crawl-snapshot train dashboard serve setup test test-gpu check-gpu check-install lint docs bench \
	bench-extraction bench-train bench-dashboard bench-generate bench-scale bench-rerun bench-recipes models

crawl-snapshot: setup $(if $(TRAIN),.venv/installed-train) $(if $(SNAPSHOT),,$(SAMPLE)/written)
ifdef SNAPSHOT
	$(BIN)/crawlmill run '$(SNAPSHOT)' $(if $(MIRROR),--mirror '$(MIRROR)') $(FLAGS)
else
	@echo "Curating the embedded sample. Its pages are synthetic." >&2
	$(BIN)/crawlmill run latest --mirror $(SAMPLE)/mirror --offline --set language.model=py3langid $(FLAGS)
endif

train: .venv/installed-train $(SAMPLE)/written
	@$(MAKE) --no-print-directory crawl-snapshot TRAIN='$(or $(TRAIN),tiny)' \
		SFT='$(or $(SFT),$(SAMPLE)/chats.jsonl)' DPO='$(or $(DPO),$(SAMPLE)/pairs.jsonl)'

dashboard: setup
	@mkdir -p runs
	$(BIN)/crawlmill dashboard $(or $(DIRS),runs) $(if $(PORT),--port '$(PORT)') $(ARGS)

serve: setup $(if $(shell grep -si '^train *:' '$(CONFIG)'),.venv/installed-train)
	exec $(BIN)/crawlmill serve '$(CONFIG)'

setup: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

test-gpu: .venv/installed-dev
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU.")'
	$(BIN)/pytest -m gpu -n 4 $(shell grep -rl --include='test_*.py' mark.gpu tests)

check-gpu: test-gpu
	@$(MAKE) --no-print-directory bench-train

check-install:
	$(PYTHON) tests/install/check.py $(if $(EXTRAS),--extras '$(EXTRAS)')

docs: setup
	$(BIN)/python docs/make_reference.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup .venv-datatrove/installed
	$(BIN)/python benchmarks/speed.py --shared '$(SHARED)' --peer .venv-datatrove/bin/python
	$(BIN)/python benchmarks/growth.py --shared '$(SHARED)'

bench-extraction: .venv/installed-dev
	$(BIN)/python benchmarks/extraction.py --data '$(SHARED)/data' $(ARGS)

bench-train: .venv/installed-dev
	$(BIN)/python benchmarks/train_speed.py $(ARGS)

bench-generate: .venv/installed-dev
	$(BIN)/python benchmarks/generate_speed.py $(ARGS)

bench-dashboard: setup
	$(BIN)/python benchmarks/dashboard_scale.py $(ARGS)

bench-scale: .venv/installed-dev
	$(BIN)/python benchmarks/scale.py $(ARGS)

bench-rerun: setup
	$(BIN)/python benchmarks/rerun.py --shared '$(SHARED)'

bench-recipes: .venv/installed-dev
	$(BIN)/python benchmarks/recipes.py --shared '$(SHARED)' $(ARGS)

models: .venv/installed-dev
	$(BIN)/python -m pipeline.extraction.train --data '$(SHARED)/data'
	$(BIN)/python -m pipeline.filters.build_models --data '$(SHARED)/data'

$(SAMPLE)/written: $(wildcard pipeline/sample/*.* training/sample/*.py) | .venv/installed
	rm -rf $(SAMPLE)
	$(BIN)/crawlmill sample-data $(SAMPLE) > /dev/null
	@touch $@

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	$(BIN)/python -m pipeline.sample.rehearse
	@touch $@

.venv/installed-train: .venv/installed
	$(INSTALL) --editable '.[train]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	@touch $@

# datatrove pins an old trafilatura, so it gets an environment of its own.
.venv-datatrove/installed:
	$(PYTHON) -m venv .venv-datatrove
	.venv-datatrove/bin/python -m pip install --quiet 'datatrove[io,processing]==0.10.1' 'tokenizers<1' spacy
	@touch $@
