# The linter is a tool of its own module, so that its dependencies are not torpor's.
LINTER = $$(go -C tools tool -n golangci-lint)
FUZZTIME ?= 10s
SEEDS ?= 3000

.PHONY: build dist test test-all race race-quick lint fmt cross fuzz sim mutants screenshots bench soak chaos ci clean

build: ## Build bin/torpor
	CGO_ENABLED=0 go build -trimpath -o bin/torpor ./cmd/torpor

dist: ## Make archives and Debian packages in dist/, as VERSION or as Go names the commit
	rm -rf dist
	go run -buildvcs=true ./packaging $(if $(VERSION),-version $(VERSION))

test: ## Run the quick tier of the tests
	go test ./...

test-all: ## Run every test; .ci/run installs the parts that they need
	TORPOR_TEST_ALL=1 go test -timeout=30m ./...

race: ## Run every test with the race detector
	TORPOR_TEST_ALL=1 go test -race -timeout=30m ./...

CONCURRENT = core/gate ingress/edge ingress/proxy server/quiesce store/catalog store/journal $(addprefix supervise/,budget launcher meter timers)
UNDER_LOAD = UnderLoad|UnderRequests|MovesAndDrains|UpgradeInMid|Budget|Webhooks|MetricsAre
race-quick: ## Run the most concurrent packages, and nodes under load, with the race detector
	go test -race -count=1 -vet=off $(addprefix ./internal/,$(CONCURRENT))
	go test -race -count=1 -vet=off ./e2e -run '$(UNDER_LOAD)'

lint: ## Check formatting, go.mod, go vet and golangci-lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run 'make fmt' on: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet ./...
	$(LINTER) run --allow-parallel-runners

fmt: ## Format the code
	$(LINTER) fmt

cross: ## Build for linux/arm64 and macOS
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet ./...

fuzz: ## Run each fuzz test for FUZZTIME
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | sed 's/:func / /' | while read -r file test; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$test\$$" -fuzztime $(FUZZTIME) || exit 1; \
	done

sim: ## Run SEEDS seeds of each simulation: of a node, and of a cluster
	go test ./internal/testkit/sim ./internal/testkit/sim/nodes -count=1 -timeout=0 -seeds $(SEEDS)

mutants: ## Break each guard in turn, and see it caught; with SINCE, only in the packages changed since that revision
	go run ./mutants $(if $(SINCE),-changed-since '$(SINCE)')

screenshots: ## Make the README's pictures of the console
	go run ./internal/testkit/screenshots

bench: ## Measure against the baselines
	go run ./bench

soak: ## Run mixed traffic, deploys and kills for 30 minutes, on one node and then on three
	go run ./soak -for 15m
	go run ./soak -for 15m -nodes 3

chaos: ## Kill, stall and cut off three nodes for ten minutes, and look for every acknowledged write
	go run ./chaos

ci: ## Do all that CI does
	.ci/run

clean:
	rm -rf bin dist
