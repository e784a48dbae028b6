RUST := scripts/with-tools rust --
JAVA := scripts/with-tools java --
LANGUAGES := scripts/with-tools go node python --
SERVERS := scripts/with-tools postgres pgbouncer registry chromium nats current_nats utilities --
BATCHBOX := target/release/batchbox
PLUGIN := CARGO_TARGET_DIR=$(CURDIR)/target/guests $(RUST) $(BATCHBOX) plugin build
# The benchmark's crate builds apart from the host, so that it adds no feature to the host's dependencies.
TOOLS := target/tools
SAMPLES := $(dir $(wildcard sample-plugins/*/Cargo.toml))
GUESTS := --workspace --exclude batchbox --exclude batchbox-bench --exclude faults
ONCE := awkward campaign csv_files formats fuzz import job_file languages released sandbox standard_processors units workers \
	integrity::ordering integrity::time_limits integrity::worker_cleanup \
	outside::delivery outside::proxies outside::retry_after outside::secret_encoding plugin_store::registry_client \
	hosting::connections hosting::faults queues::message_loss sql::connections sql::differential sql::pooling sql::server_settings \
	sql::odd::sqlite_affinity sql::own_table sql::reading::key_types sql::types

# Most tests wait for other processes, so two share a core.
THREADS := --test-threads $$((2 * $$(nproc)))

.PHONY: build tools peer demo test soak lint bench dist

## The binary, and each Rust sample's .wasm beside its job.toml.
build:
	$(RUST) cargo build --release --locked
	for sample in $(SAMPLES); do $(PLUGIN) $$sample || exit; done

tools:
	$(RUST) cargo build --release --locked --package batchbox-bench --target-dir $(TOOLS)

peer:
	$(JAVA) mvn --quiet --batch-mode --file bench/spring/pom.xml package

## Settles a million generated payments, and compares the result with that of a native loop.
demo: build tools
	mkdir -p target/demo
	$(TOOLS)/release/settle make 1000000 > target/demo/payments.csv
	$(BATCHBOX) run sample-plugins/settle/job.toml input=target/demo/payments.csv output=target/demo/settled.csv \
		--repository sqlite:target/demo/repository.db --new
	$(TOOLS)/release/settle native target/demo/payments.csv target/demo/expected.csv
	cmp target/demo/settled.csv target/demo/expected.csv
	head -n 4 target/demo/settled.csv

## The end-to-end tests run twice, with their job repositories in each kind of database. Those that
## choose their own, or have nothing to do with that, run once.
test: build lint
	$(RUST) cargo test --locked --workspace --exclude batchbox
	$(RUST) $(LANGUAGES) $(SERVERS) cargo test --locked --release -- $(THREADS)
	TEST_REPOSITORY=postgres $(RUST) $(LANGUAGES) $(SERVERS) cargo test --locked --release --test end-to-end -- \
		$(THREADS) $(foreach module,$(ONCE),--skip $(module)::)

## The long form of the fault campaign, the fuzzing, the tests of database types and the search for leaks. CAMPAIGN picks other seeds.
CAMPAIGN ?= 0..1000
soak:
	CAMPAIGN=$(CAMPAIGN) FUZZ=1000 DIFFERENTIAL=0..300 KEY_SEEDS=100 LEAK_TEST_FILES=1000 \
		$(RUST) $(LANGUAGES) $(SERVERS) cargo test --locked --release --test end-to-end -- \
		campaign::no_fault fuzz:: sql::differential key_types under_a_memory_limit --nocapture

## One archive in target/dist, laid out as /usr/local is.
dist:
	$(RUST) cargo build --release --locked
	scripts/dist

## The Java peer compiles with every warning as an error. With --release, clippy reuses what the host's build scripts have made.
lint: peer
	$(LANGUAGES) scripts/lint-guests
	$(RUST) scripts/lint-features
	$(RUST) cargo fmt --all --check
	$(RUST) cargo clippy --locked --release --all-targets -- --deny warnings
	$(RUST) cargo clippy --locked --workspace --exclude batchbox --all-targets -- --deny warnings
	$(RUST) cargo clippy --locked $(GUESTS) --target wasm32-unknown-unknown -- --deny warnings

## CASES picks some of them: make bench CASES="start-up memory".
bench: build tools peer
	for plugin in bench/plugins/scoring bench/plugins/tally tests/plugins/probe tests/plugins/rogue; do $(PLUGIN) --no-wasi $$plugin || exit; done
	for language in go js python; do $(LANGUAGES) $(BATCHBOX) plugin build sample-plugins/settle-$$language || exit; done
	scripts/with-tools java postgres nats -- $(TOOLS)/release/bench $(CASES)
