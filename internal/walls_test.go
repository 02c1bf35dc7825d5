// Package internal holds only the tests of the code as a whole.
package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const prefix = "github.com/torpor-host/torpor/internal/"

func dependencies(t *testing.T, pkg string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
	if err != nil {
		t.Fatalf("list %s: %v", pkg, err)
	}
	return strings.Fields(string(out))
}

func TestPurePackagesCanDoNoIO(t *testing.T) {
	for _, pkg := range []string{"core/..."} {
		for _, dep := range dependencies(t, prefix+pkg) {
			if slices.Contains([]string{"database/sql", "net", "net/http", "os/exec"}, dep) {
				t.Errorf("%s depends on %s", pkg, dep)
			}
		}
	}
}

func TestOnlyTheNodeChoosesImplementations(t *testing.T) {
	for _, pkg := range []string{"supervisor", "launcher", "control", "edge", "api"} {
		for _, dep := range dependencies(t, prefix+pkg) {
			if dep == prefix+"runner/process" || dep == prefix+"runner/docker" || dep == prefix+"catalog/sqlite" {
				t.Errorf("%s depends on %s", pkg, dep)
			}
		}
	}
}

func TestGuestbookAndSDKNeedOnlyTheStandardLibrary(t *testing.T) {
	for _, pkg := range []string{"../examples/guestbook", "../sdk"} {
		deps := dependencies(t, pkg)
		for _, dep := range deps[:len(deps)-1] {
			if first, _, _ := strings.Cut(dep, "/"); strings.Contains(first, ".") {
				t.Errorf("%s depends on %s", pkg, dep)
			}
		}
	}
}
