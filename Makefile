# The linter is a tool of its own module, so that its dependencies are not torpor's.
LINTER = $$(go -C tools tool -n golangci-lint)
FUZZTIME ?= 10s

.PHONY: build test race lint fmt cross fuzz bench ci clean

build: ## Build bin/torpor
	CGO_ENABLED=0 go build -trimpath -o bin/torpor ./cmd/torpor

test: ## Run the tests
	go test ./...

race: ## Run the tests with the race detector
	go test -race ./...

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

bench: ## Measure against the baselines
	go run ./bench

ci: ## Do all that CI does
	.ci/run

clean:
	rm -rf bin
