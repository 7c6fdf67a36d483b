PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# tests/cluster/brokers.py names the same versions.
KAFKA := .tools/kafka-4.3.0/installed
OLDER_KAFKA := .tools/kafka-3.6.2/installed

.PHONY: install install-imaging demo test test-cluster lint bench bench-cluster bench-training
.PHONY: commands demo-models deployment graphs guard-tables hapi vocabulary

install: .venv/installed

install-imaging: .venv/installed
	$(PIP) --editable '.[imaging]'

demo: install
	$(BIN)/febris demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 -m 'not cluster'

test-cluster: .venv/installed-dev .tools/installed $(KAFKA) $(OLDER_KAFKA)
	$(BIN)/pytest -m cluster

hapi: .tools/hapi/installed

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.uti_query
	$(BIN)/python -m benchmarks.scans
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.growth

bench-cluster: .venv/installed-dev .tools/installed $(KAFKA)
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.cluster_cpu

commands: install
	$(BIN)/python docs/write_commands.py

demo-models: install-imaging
	$(BIN)/python -m febris.services.sbi.training.demo_model
	$(BIN)/python -m febris.services.imaging.training.demo_network

deployment: install
	$(BIN)/python -m febris.deployment deploy

graphs: install
	$(BIN)/python docs/draw_graphs.py

guard-tables: install
	$(BIN)/python docs/write_guard_tables.py
	$(BIN)/python docs/write_hazard_log.py

# Name each release with LOINC=, RXNORM= and SNOMED=. The defaults are the files that the committed tables came from.
LOINC ?= $(addprefix $(FEBRIS_CORPUS)/vocabulary/,loinc.csv.gz loinc_top2000.csv.gz loinc_orders.csv.gz)
RXNORM ?= $(addprefix $(FEBRIS_CORPUS)/vocabulary/,rxnorm.csv.gz rxnorm_ndc.csv.gz) \
	$(addprefix $(FEBRIS_CORPUS)/terminology/,antibiotic_products.csv antibiotic_ingredients.csv)
SNOMED ?= $(FEBRIS_CORPUS)/vocabulary/snomed_gps.csv.gz

vocabulary: install
	$(BIN)/python -m vocabulary --loinc $(LOINC) --rxnorm $(RXNORM) --snomed $(SNOMED)

bench-training: .venv/installed-dev install-imaging
	$(BIN)/python -m benchmarks.uti_training
	$(BIN)/python -m benchmarks.ied_training
	$(BIN)/python -m benchmarks.dmsa_training
	$(BIN)/python -m benchmarks.meningitis
	$(BIN)/python -m benchmarks.sbi_cohorts
	$(BIN)/python -m benchmarks.sbi_guarantee 60

.tools/installed: tests/cluster/install-tools.sh
	$< .tools

# This copies the libraries that a pom names. The folder is emptied first, so that none of an earlier version stays on
# the class path.
define copy-libraries
rm -rf $(@D)
mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory='$(CURDIR)/$(@D)' $(1)
touch $@
endef

.tools/hapi/installed: tests/peers/hapi/pom.xml
	$(copy-libraries)

.tools/kafka-%/installed: tests/peers/kafka/pom.xml
	$(if $(shell command -v mvn),$(call copy-libraries,-Dkafka.version=$*),@echo "Maven is not installed, so the tests that need Kafka will skip." >&2)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Febris needs Python 3.11 or later. Name one with PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[training]'
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
