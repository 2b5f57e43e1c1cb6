PYTHON ?= python3
BIN := .venv/bin
DEMO := --config examples/logpipe.toml

.PHONY: demo test test-live lint benchmark generate stack clean

demo: .venv/installed
	$(BIN)/logpipe ingest $(DEMO)
	@echo
	@echo "For the details, run outages, holds, queues or accounting, as in: $(BIN)/logpipe outages $(DEMO)"
	@echo "Here is the summary, and then the path of a report to open in a browser."
	@echo
	$(BIN)/logpipe report $(DEMO) --summary -o .demo/report.html
	@echo
	@echo "For the live console, run $(BIN)/logpipe serve $(DEMO) and open http://127.0.0.1:8380/"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile $(PYTEST_FLAGS)

# Faults planted in a real HTCondor: see docs/architecture.md. These tests mostly wait, so they run side by side.
test-live: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 tests/live $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every target for speed and memory: see docs/figures.md.
benchmark: .venv/installed
	$(BIN)/python benchmarks/targets.py $(BENCHMARK_FLAGS)

# The files that follow from the schema. Tests fail while they are stale.
generate: .venv/installed
	$(BIN)/python -m logpipe.stores.elastic.render
	$(BIN)/python -m logpipe.dashboards.render
	$(BIN)/python scripts/field_reference.py > docs/fields.md

# Elasticsearch, Kibana and an agent in containers: see docs/stack.md.
COMPOSE ?= docker compose
stack:
	@sh deploy/stack/write-env.sh
	$(COMPOSE) up --build --detach --wait
	@echo "Kibana is at http://$$($(COMPOSE) port kibana 5601). Log in as elastic, with ELASTIC_PASSWORD from .env."

clean:
	rm -rf .venv .demo dist

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("logpipe needs Python 3.11+: make PYTHON=python3.12 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
