# `make run` starts a server with the module, `make test` runs the tests, and `make help` lists the rest.
# CACHEWALL_SERVER=path picks the server binary for any of them.
# SETUP=production gives the servers of `make test` I/O threads and an AOF; `make soak` has them unless SETUP=default.

PORT ?= 6379
PREFIX ?= /usr/local
CARGO_TARGET_DIR ?= target

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
LIBRARY := libcachewall.$(if $(filter Darwin,$(shell uname -s)),dylib,so)
RELEASE := $(CARGO_TARGET_DIR)/release
ARCHIVE := cachewall-$(VERSION)-$(shell uname -s | tr A-Z a-z)-$(shell uname -m)

# Put before a command that needs a server and the module.
WITH_SERVER = CACHEWALL_SERVER="$$(scripts/setup)" CACHEWALL_MODULE="$$(cd "$(RELEASE)" && pwd)/$(LIBRARY)"

.PHONY: build run test test-upgrade test-monitoring lint demo clients conformance bench docs soak fuzz install dist help

build: ## Build the module, first installing what is missing
	@scripts/setup >/dev/null
	cargo build --release --locked
	@touch "$(RELEASE)/$(LIBRARY)"

run: build ## Start a throwaway server with the module (PORT=6379)
	@$(WITH_SERVER) PORT="$(PORT)" scripts/run

test: build ## Run the tests (ARGS=name runs some, SETUP=production adds I/O threads and an AOF)
	$(WITH_SERVER) CACHEWALL_SETUP="$(or $(SETUP),$(CACHEWALL_SETUP))" cargo test --locked -- $(ARGS)

test-upgrade: build ## Upgrade live servers from the last release (needs the git history)
	released="$$(scripts/released-module)" && CACHEWALL_RELEASED_MODULE="$$released" $(WITH_SERVER) \
		cargo test --locked --test server -- --ignored upgrade::

test-monitoring: build ## Test the exporter's script, the alerts and the dashboard (needs Debian)
	$(WITH_SERVER) monitoring/check

lint: ## Check formatting and lints
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd fuzz && cargo fmt --check && cargo clippy --locked --all-targets -- -D warnings

demo: build ## Show a shop's database with and without protection (needs Python 3.15)
	@$(WITH_SERVER) demo/run

clients: build ## Lint, test and install each client package (needs Java 25, Maven 3.10, Python 3.15 and Node 26)
	for check in clients/*/check; do $(WITH_SERVER) $$check || exit; done

conformance: build ## Run the one suite that all client packages pass (ARGS="--adapter rust" for one)
	$(WITH_SERVER) clients/conformance/run $(ARGS)

bench: build ## Measure speed beside the Lua recipes and peer modules (ARGS=--help)
	$(WITH_SERVER) cargo run --release --locked -p cachewall-bench -- $(ARGS)

soak: build ## Run mixed load with crashes, partitions and slot moves (CACHEWALL_SOAK_SECONDS=600, CACHEWALL_SOAK_MEMORY=full)
	$(WITH_SERVER) CACHEWALL_SETUP="$(or $(SETUP),$(CACHEWALL_SETUP),production)" \
		cargo test --locked --test server soak::at_length -- --ignored --nocapture

fuzz: ## Fuzz the decoders and the argument parser (ARGS=seconds for each)
	@scripts/setup >/dev/null
	fuzz/run $(ARGS)

docs: ## Write the command reference, the settings page and module.conf
	UPDATE_EXPECT=1 cargo test --lib manual

# By file, so that `make && sudo make install` needs no Rust under sudo.
$(RELEASE)/$(LIBRARY): Cargo.toml Cargo.lock $(shell find src -type f)
	$(MAKE) build

install: $(RELEASE)/$(LIBRARY) ## Install under PREFIX (/usr/local), inside DESTDIR
	install -d "$(DESTDIR)$(PREFIX)/lib/cachewall" "$(DESTDIR)$(PREFIX)/share/cachewall"
	install -m 755 "$(RELEASE)/$(LIBRARY)" "$(DESTDIR)$(PREFIX)/lib/cachewall"
	install -m 644 module.conf "$(DESTDIR)$(PREFIX)/share/cachewall"

dist: build ## Pack the module, its config, the client packages and the manual into dist/
	rm -rf "dist/$(ARCHIVE)" && mkdir -p "dist/$(ARCHIVE)"
	cp "$(RELEASE)/$(LIBRARY)" "dist/$(ARCHIVE)"
	tar -c --exclude=node_modules --exclude=target --exclude=dist --exclude='.*_cache' --exclude=.venv --exclude=__pycache__ \
		module.conf README.md CHANGELOG.md docs clients demo monitoring | tar -x -C "dist/$(ARCHIVE)"
	cd dist && tar -czf "$(ARCHIVE).tar.gz" "$(ARCHIVE)" && rm -r "$(ARCHIVE)"
	cd dist && sha256sum "$(ARCHIVE).tar.gz" >"$(ARCHIVE).tar.gz.sha256"

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile
