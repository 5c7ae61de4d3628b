export CGO_ENABLED := 0
# The vetting that `go test` does by itself is slow, and .ci/run vets all the code once.
export GOFLAGS := $(shell go env GOFLAGS) -vet=off

# Build tools are installed here, which keeps them out of go.mod.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir-tools

.PHONY: build test test-race lint proto clean

build:
	go build -ldflags='-s -w' -o bin/weir ./cmd/weir

# The tests mostly wait, so more packages run at once than a small machine has cores. The longest starts first.
test:
	go test -p $(shell n=$$(getconf _NPROCESSORS_ONLN); echo $$((n > 3 ? n : 3))) ./e2e ./...

# The race detector needs a C compiler.
test-race:
	CGO_ENABLED=1 go test -race -timeout 1h ./...

# Runs the tests that have S3 in their name against a real server in place of the fake one.
.PHONY: test-s3
WEED ?= $(TOOLS)/seaweedfs/bin/weed
test-s3: $(WEED)
	internal/s3test/with-seaweedfs $(WEED) go test -count=1 -tags connectors -parallel 8 -run S3 ./checkpoint/storage ./connector/file/... ./e2e ./e2e/rolling
$(TOOLS)/seaweedfs/bin/weed:
	micromamba create -y -q -p $(TOOLS)/seaweedfs -c conda-forge seaweedfs

# A cluster on etcd 3.4, which restarts, changes its password and fills up. OLD_ETCD is that release's binary,
# by default from the package of Debian 12.
.PHONY: test-old-etcd
OLD_ETCD ?= $(TOOLS)/etcd-3.4/usr/bin/etcd
test-old-etcd: $(OLD_ETCD)
	go test -count=1 -tags connectors -run OldEtcd ./e2e -old-etcd $(OLD_ETCD)
$(TOOLS)/etcd-3.4/usr/bin/etcd:
	mkdir -p $(TOOLS)/etcd-3.4
	cd $(TOOLS)/etcd-3.4 && apt-get update -qq && apt-get download -qq etcd-server && dpkg -x etcd-server_3.4*.deb .

# Programs that we did not write judge our Parquet and Avro. A test runs them with the Python that WEIR_TEST_PYTHON names.
JUDGES = pyarrow==27.0.0 duckdb==2.0.1 pytz==2026.6 fastavro==1.16.0 confluent-kafka[avro,json,protobuf]==2.16.2
JUDGES_INSTALLED = $(TOOLS)/python/installed-$(firstword $(shell echo '$(JUDGES)' | cksum))
export WEIR_TEST_PYTHON ?= $(TOOLS)/python/bin/python
$(JUDGES_INSTALLED):
	python3 -m venv $(TOOLS)/python
	$(TOOLS)/python/bin/pip install -q --disable-pip-version-check $(JUDGES:%='%')
	touch $@

# The connectors against servers that the tests start. It needs Debian's postgresql, pgbouncer, kcat and maven, Java 17 and Python 3.
# The tests mostly wait, so more run at once than there are cores.
.PHONY: test-connectors
WITH_KAFKA = go run ./internal/kafkatest/apache/run
CONNECTOR_TEST = go test -count=1 -tags connectors -parallel 8
APICURIO = 2.3.1.Final
test-connectors test-kafka: export WEIR_TEST_APICURIO ?= $(TOOLS)/apicurio/apicurio-registry-app-$(APICURIO)-runner.jar
test-connectors test-kafka: $(TOOLS)/apicurio $(JUDGES_INSTALLED)
test-connectors: test-s3
	$(if $(WEIR_TEST_KAFKA),,$(WITH_KAFKA)) $(CONNECTOR_TEST) ./connector/file/parquet ./connector/postgres/... ./connector/kafka ./e2e/kafka ./examples/payments ./examples/orders

# A real schema registry.
$(TOOLS)/apicurio:
	mvn --batch-mode --quiet dependency:copy -Dartifact=io.apicurio:apicurio-registry-app:$(APICURIO):tar.gz:all -DoutputDirectory=$@.partial
	cd $@.partial && tar xzf *.tar.gz && rm *.tar.gz
	mv $@.partial $@

# The tests that have the build tag "operations": more real clusters, among them one that runs the commands
# of docs/operation/operations.md, and the Nexmark queries, which take long to compile.
.PHONY: test-operations
test-operations:
	go test -count=1 -tags operations $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build operations' ./bench ./e2e)))

# The Kafka connector on three brokers of each version.
.PHONY: test-kafka
test-kafka:
	$(WITH_KAFKA) -brokers 3 $(CONNECTOR_TEST) -p 1 -timeout 30m ./connector/kafka ./e2e/kafka
	$(WITH_KAFKA) -brokers 3 -version 3.9.2 $(CONNECTOR_TEST) -p 1 -timeout 30m ./connector/kafka ./e2e/kafka

.PHONY: demo test-big-input test-big-state
demo: build
	go run ./e2e/demo

# Word count over 1 GB, and 5 GB of state in 512 MiB. They take minutes, and up to 40 GB of disk.
test-big-input:
	go test -tags big -count=1 -timeout 2h -v -run BigInput ./e2e
test-big-state:
	go test -tags big -count=1 -timeout 2h -v -run BigState ./e2e

LINTER = $(TOOLS)/golangci-lint-2.12.2/bin/golangci-lint
lint: $(LINTER)
	$(LINTER) run ./...

proto: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc
	cd api/proto && PATH="$(TOOLS):$$PATH" buf generate

clean:
	rm -rf bin

$(TOOLS)/golangci-lint-%/bin/golangci-lint:
	micromamba create -y -q -p $(TOOLS)/golangci-lint-$* -c conda-forge golangci-lint=$*
$(TOOLS)/buf:
	GOBIN=$(TOOLS) go install github.com/bufbuild/buf/cmd/buf@v1.75.0
$(TOOLS)/protoc-gen-go:
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
$(TOOLS)/protoc-gen-go-grpc:
	GOBIN=$(TOOLS) go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

# The control plane under seeded faults. `make test` runs the first 2,000 seeds.
.PHONY: simulate
SEEDS ?= 100000
simulate:
	go test ./jobmanager/simulation -count=1 -timeout=0 -run TestSeeds -v -seeds $(SEEDS)

# 5 GB of state on the pebble backend within 512 MiB. It needs Linux and 30 GB of disk.
.PHONY: test-large-state
test-large-state:
	go test ./state -count=1 -timeout=0 -run TestLargeState -v -large 5000

# Keyed state beside plain Go maps. `make test` runs the first 6 seeds.
.PHONY: test-state-model
test-state-model:
	go test ./state -count=1 -timeout=0 -run TestModel -seeds 300

# Seeded faults against a real cluster in network namespaces: `make chaos SEED=7 FAULTS=500`.
# It needs Linux, iproute2, and root or user namespaces. A run that fails leaves its logs in bin/chaos-logs.
.PHONY: chaos
SEED ?= 1
FAULTS ?= 24
ETCD ?= $(TOOLS)/etcd/bin/etcd
chaos: build $(ETCD)
	go test -tags chaos -count=1 ./e2e/netns
	go run ./e2e/chaos -seed $(SEED) -faults $(FAULTS) -etcd $(ETCD) -logs bin/chaos-logs
$(TOOLS)/etcd/bin/etcd:
	micromamba create -y -q -p $(TOOLS)/etcd -c conda-forge etcd

# The programs that .ci/run needs beside Debian's packages.
.PHONY: ci-tools
ci-tools: $(LINTER) $(WEED) $(ETCD) $(OLD_ETCD) $(TOOLS)/apicurio $(JUDGES_INSTALLED)

# A job at parallelism 64 on 8 TaskManagers; and 15 minutes in which no process may grow.
.PHONY: test-wide test-soak
test-wide:
	go test -tags chaos -count=1 -v -run Wide ./e2e/scale
test-soak:
	go test -tags chaos -count=1 -timeout=0 -v -run Soak ./e2e/scale

# A job on real processes follows a load that steps up eightfold and back. It takes about three minutes.
.PHONY: test-autoscale
test-autoscale:
	go test -tags chaos -count=1 -v -run Autoscale ./e2e/scale

# What the JobManager spends on simulated clusters of two sizes, and a channel's speed over a link of 30 ms.
.PHONY: bench-control bench-link
bench-control:
	go test -tags chaos -count=1 -v -run Growth ./jobmanager
bench-link:
	go test -run '^$$' -bench OneBusyChannel ./network

# Checkpoint storage and the daemons' data on a small tmpfs that fills up. It needs root.
.PHONY: test-full-disk
test-full-disk:
	go test -tags chaos -count=1 -run Disk ./e2e/scale

# Many keyed operators in a small budget, and a heap job that outgrows its host. It needs root.
.PHONY: test-memory
test-memory:
	go test -tags chaos -count=1 -v -run Memory ./e2e/scale

# Release archives and their checksums, in dist/.
.PHONY: dist
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	deploy/dist '$(VERSION)' $(PLATFORMS)

# These run the commands of docs/operation/deploy.md. e2e/deploy/doc.go says what each needs.
.PHONY: test-install test-compose test-vms
DEPLOY_TEST = go test -tags deploy -count=1 -timeout 30m -v ./e2e/deploy
test-install test-vms: PLATFORMS = $(shell go env GOOS)/$(shell go env GOARCH)
test-install: dist
	$(DEPLOY_TEST) -run Install
test-compose: $(ETCD) $(TOOLS)/kafka-4.4.0
	$(DEPLOY_TEST) -run Compose -etcd $(dir $(ETCD)) -kafka $(TOOLS)/kafka-4.4.0
$(TOOLS)/kafka-4.4.0:
	$(WITH_KAFKA) -version 4.4.0 true
test-vms: dist $(TOOLS)/debian
	$(DEPLOY_TEST) -run VMs -isolate -debian $(TOOLS)/debian
$(TOOLS)/debian:
	debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,iproute2,sudo,procps bookworm $@.new
	mv $@.new $@

# A running cluster of the first release is upgraded by the steps in CHANGELOG.md. It builds that release from git.
.PHONY: test-upgrade
FIRST_RELEASE = ad2bcb9
test-upgrade: $(ETCD) $(TOOLS)/weir-$(FIRST_RELEASE)
	$(DEPLOY_TEST) -run FirstRelease -etcd $(dir $(ETCD)) -first-release $(TOOLS)/weir-$(FIRST_RELEASE)
$(TOOLS)/weir-$(FIRST_RELEASE):
	mkdir -p $@.source
	git archive $(FIRST_RELEASE) | tar -x -C $@.source
	go build -C $@.source -buildvcs=false -o bin/ ./cmd/weir ./e2e/jobs/ledger1
	mv $@.source/bin $@
	rm -r $@.source

# Weir beside Flink, on an idle machine. bench/README.md explains the variables.
.PHONY: bench bench-growth bench-report
BENCH = go run ./bench $(if $(OUT),-out "$(OUT)") $(if $(SCALE),-scale $(SCALE)) -rows '$(value ROWS)'
bench:
	$(BENCH) -runs $(or $(RUNS),3) $(if $(ALONE),-alone) $(if $(PROFILE),-profile $(PROFILE))
bench-growth:
	$(BENCH) -growth -runs $(or $(RUNS),1)
bench-report:
	$(BENCH) -report $(FILES)

# The dashboard in headless Chromium, which must be on PATH. SCREENSHOTS=DIR saves its pages there.
.PHONY: test-browser
test-browser:
	$(if $(SCREENSHOTS),mkdir -p $(SCREENSHOTS))
	go test -tags browser -count=1 -parallel 3 -run Browser ./e2e/monitoring $(if $(SCREENSHOTS),-screenshots $(abspath $(SCREENSHOTS)))
