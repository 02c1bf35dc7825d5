package main

import (
	"go/format"
	"os"
	"path/filepath"
	"testing"
)

const gateSource = `package gate

const limit = 2

func mayStart(running int) bool {
	return running < limit
}

func count(n *int) {
	*n++
}
`

func TestEachMutantBecomesABranchOfItsFunction(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "gate.go"), []byte(gateSource), 0o600); err != nil {
		t.Fatal(err)
	}
	sources, err := mutatedSources(root, []mutant{
		{name: "one too many", file: "gate.go", old: "running < limit", new: "running <= limit"},
		{name: "backwards", file: "gate.go", old: "++", new: "--"},
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = `package gate

const limit = 2

func mayStart(running int) bool {
	if activeMutant == "one too many" {
		return func() bool {
			return running <= limit
		}()
	}

	return running < limit
}

func count(n *int) {
	if activeMutant == "backwards" {
		func() {
			*n--
		}()
		return
	}

	*n++
}
`
	if got, err := format.Source([]byte(sources["gate.go"])); err != nil || string(got) != want {
		t.Errorf("got %v and:\n%s", err, got)
	}
	if sources[switchFile] == "" {
		t.Error("the package has no switch")
	}
}

func TestMutantMustMatchOnceAndInsideAFunction(t *testing.T) {
	for _, old := range []string{"missing", "limit", "= 2", "func count"} {
		if _, _, err := (mutant{file: "gate.go", old: old, new: old}).branchIn(gateSource); err == nil {
			t.Errorf("%q was accepted", old)
		}
	}
}
