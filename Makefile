TAGS := $(shell sed -n 's/^  build_tags: //p' builder-config.yaml)
export GOFLAGS += -trimpath -tags=$(TAGS)
# go-nvml wraps functions that nvml.h marks as deprecated.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS):$(TOOLS)/release/bin:$(PATH)
# These are modules of their own, which ./... leaves out.
DASHBOARDS := deploy/grafana/generate
E2E := go test -C e2e -tags $(TAGS),e2e
# The collector's own test only loads configs. Under the race detector it would compile every stock component again.
# Tests are linked without DWARF, so none is compiled.
RACED := -race -gcflags=all=-dwarf=false $$(go list ./... | grep -v /cmd/otelcol-gpu)
STAND_IN_BASES := e2e/stack/images.sh $(TOOLS)/images
E2E_RELEASE := IMAGES='slim dcgm' ARCHES=$$(go env GOHOSTARCH)

.PHONY: build dist images release publish e2e-images lint-workflows run test test-compile fuzz test-gpu gpu-bundle e2e e2e-ready e2e-release e2e-tests stack stand-in-bases soak lint generate check-generated bench clean

## build: bin/otelcol-gpu, bin/gpuctl, and bin/gpusim with its stand-in library
build:
	CGO_ENABLED=1 go build -ldflags='-s -w' -o bin/ ./cmd/...
	bin/gpusim library bin/sim

## dist: packages and their checksums in dist/, for each of ARCHES. One that is not this machine's needs a C cross-compiler
ARCHES ?= amd64 arm64
dist: $(TOOLS)/nfpm
	deploy/packages/dist.sh $(ARCHES)

## images: an archive in bin/images of each of IMAGES for each of ARCHES. It needs buildah, which also gets IMAGE_FLAGS
IMAGES ?= slim
images:
	deploy/release/images.sh '$(IMAGES)' '$(ARCHES)'

## release: the images, and in dist/ the packages, a chart that names REPOSITORY, the SBOMs and the checksums. A TAG must match the version
release: $(TOOLS)/release/bin/syft
	deploy/release/check.sh '$(TAG)' '$(REPOSITORY)'
	$(MAKE) dist images
	deploy/release/files.sh '$(REPOSITORY)'

## publish: pushes what release made, the images to its REPOSITORY and the chart to charts/ beside it
publish: $(TOOLS)/release/bin/syft
	deploy/release/publish.sh

## run: the collector with no backend, on gpusim if there is no NVIDIA driver
run: build
	@scripts/run.sh

## test: needs no root and no GPU. With DCGM_PREFIX set, it tests against real DCGM too
test:
	go test $(RACED)
	go test ./cmd/otelcol-gpu
	go test -C $(DASHBOARDS) .

## test-compile: compiles what test runs under the race detector
test-compile:
	go list -test -export $(RACED) >/dev/null

## fuzz: every fuzz target of the packages FUZZ, for FUZZTIME each
FUZZ ?= ./...
FUZZTIME ?= 10s
fuzz:
	scripts/fuzz.sh $(FUZZTIME) $(FUZZ)

## test-gpu: the agent against nvidia-smi, idle and under load, if there is a driver here
test-gpu: gpu-bundle
	@if command -v nvidia-smi >/dev/null; then bin/gpucheck/gpucheck -out bin/gpucheck-results; else \
		echo 'Nothing was checked: there is no nvidia-smi here. Unpack bin/gpucheck.tar.gz on a GPU node, and run gpucheck/gpucheck.'; fi

## gpu-bundle: bin/gpucheck.tar.gz, with all that test-gpu needs on a machine that has only the driver
gpu-bundle:
	rm -rf bin/gpucheck
	CGO_ENABLED=1 go build -ldflags='-s -w' -o bin/gpucheck/ ./internal/source/nvml/gpucheck ./cmd/otelcol-gpu
	cp configs/agent.yaml bin/gpucheck/
	tar -C bin -czf bin/gpucheck.tar.gz gpucheck
	@test $$(wc -c <bin/gpucheck.tar.gz) -lt $$((64 << 20)) || { echo 'bin/gpucheck.tar.gz has outgrown 64 MiB'; exit 1; }

## e2e: the built programs against real servers, which it installs under .tools
e2e: e2e-ready
	$(MAKE) e2e-tests

## e2e-ready: all that e2e builds and installs
e2e-ready: e2e-release stack $(addprefix $(TOOLS)/,prometheus promtool builder)

# The bundle comes after build, so that with --jobs the two do not both compile the collector.
e2e-release: build
	$(MAKE) gpu-bundle
	$(STAND_IN_BASES) $(MAKE) release $(E2E_RELEASE) REPOSITORY=127.0.0.1:5000/team/otelcol-gpu

# The tests mostly wait, so two cores have room for more than two.
e2e-tests:
	$(E2E) -count=1 -parallel 4 -timeout 60m ./...

stack:
	e2e/stack/install.sh $(TOOLS)/stack

stand-in-bases:
	$(STAND_IN_BASES)

## e2e-images: only the images that the chart's tests run
e2e-images: build
	$(STAND_IN_BASES) $(MAKE) images $(E2E_RELEASE)

## soak: the long form of the faults in docs/validation.md, whose short form is part of e2e
soak: build stack
	E2E_SOAK_LONG=1 $(E2E) -count=1 -timeout 1h -v -run TestSoak

## bench: the figures in docs/overhead.md, sizing.md and validation.md
bench: build stack
	go test -p 1 -run '^$$' -bench . -benchmem ./internal/... ./processor/... ./connector/... ./exporter/...
	go test -run '^$$' -bench History -benchtime 3x -timeout 1h ./cmd/gpuctl -history-gpus 10000
	$(E2E) -run '^$$' -bench FaultLatency -benchtime 2000x
	$(E2E) -run '^$$' -bench JobLatency -benchtime 15x
	$(E2E) -run '^$$' -bench Quarantine -benchtime 500x
	$(E2E) -run '^$$' -bench Repair -benchtime 1x
	$(E2E) -run '^$$' -bench Overhead -benchtime 5x -timeout 60m
	$(E2E) -run '^$$' -bench Scale -benchtime 1x -timeout 50m

# Under -trimpath, checkouts share Go's cache, but cgo's cached output names the checkout that made it, and vet opens that path.
# -D changes nothing in a module, except the cache's key.
lint: export GOFLAGS += -gcflags=$(shell sed -n 's/^module //p' go.mod)/...=-D=checkout$(firstword $(shell pwd | cksum))
lint: $(TOOLS)/golangci-lint
	go vet ./...
	golangci-lint run
	cd e2e && go vet -tags $(TAGS),e2e ./... && golangci-lint run
	cd $(DASHBOARDS) && go vet . && golangci-lint run

lint-workflows: $(TOOLS)/actionlint/bin/actionlint
	$< -shellcheck $(<D)/shellcheck .github/workflows/*.yaml deploy/ocb/workflow.yaml

generate: $(TOOLS)/mdatagen $(TOOLS)/schemagen $(TOOLS)/builder
	scripts/version.sh
	go generate ./...
	scripts/schemagen.sh
	builder --config builder-config.yaml --skip-get-modules --skip-compilation
	go mod tidy
	cd e2e && go mod tidy
	cd $(DASHBOARDS) && go mod tidy && go generate

check-generated: generate
	@git diff --exit-code && test -z "$$(git status --porcelain)" || \
		{ git status --short; echo 'Run `make generate`, and commit what it changes.'; exit 1; }

clean:
	rm -rf bin dist $(TOOLS)

$(TOOLS)/mdatagen $(TOOLS)/schemagen $(TOOLS)/builder: internal/tools/go.mod
	go build -C internal/tools -o $@ go.opentelemetry.io/collector/cmd/$(@F)

$(TOOLS)/nfpm: deploy/packages/tools/go.mod
	go build -C deploy/packages/tools -o $@ github.com/goreleaser/nfpm/v2/cmd/nfpm

# Its authors ask that it be built with its own dependencies, so it is in no go.mod of ours.
$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# Kubernetes' libraries take minutes to compile. They are compiled only once while e2e/tools/go.mod has the same versions
# of them, and of what they import, as go.mod. Building the collector first lets these find them in the cache.
$(TOOLS)/prometheus $(TOOLS)/promtool: e2e/tools/go.mod | build
	go build -C e2e/tools -o $@ github.com/prometheus/prometheus/cmd/$(@F)

CONDA = micromamba create -q -y -r $(TOOLS)/mamba/$(@F) --override-channels -c conda-forge -p $(@D:/bin=)
$(TOOLS)/actionlint/bin/actionlint:
	$(CONDA) actionlint=1.7.12 shellcheck=0.11.0

$(TOOLS)/release/bin/syft:
	$(CONDA) syft=1.44.0 kubernetes-helm=4.2.0
