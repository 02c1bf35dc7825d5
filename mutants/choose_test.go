package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestAChangeChoosesTheMutantsOfItsPackage(t *testing.T) {
	all := []mutant{
		{name: "open", file: "core/gate/open.go"},
		{name: "close", file: "core/gate/close.go"},
		{name: "queue", file: "core/gate/queue/queue.go"},
		{name: "gateway", file: "core/gateway/gateway.go"},
	}
	for files, want := range map[string]string{
		"":                       "",
		"README.md core/doc.go":  "",
		"core/gate/open.go":      "open close",
		"core/gate/gate_test.go": "open close",
		"core/gate/queue/other.go core/gateway/gateway.go": "queue gateway",
	} {
		var names []string
		for _, m := range inPackagesOf(all, strings.Fields(files)) {
			names = append(names, m.name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("after a change to %q: got %q, want %q", files, got, want)
		}
	}
}

func TestChangedFilesIncludeMovedAndUncommittedOnes(t *testing.T) {
	_, missing := exec.LookPath("git")
	require.Part(t, missing == nil, "git")
	// A git hook that runs the tests sets variables that name its own repository.
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "GIT_") {
			t.Setenv(key, "") // This restores the variable when the test ends.
			if err := os.Unsetenv(key); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	root := t.TempDir()
	git := func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		cmd.Dir = root
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
	write := func(file, content string) {
		t.Helper()
		if err := os.WriteFile(filepath.Join(root, file), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	git("init")
	for _, file := range []string{"edited", "old", "untouched"} {
		write(file, file)
	}
	git("add", ".")
	git("commit", "-m", "first")
	git("mv", "old", "new")
	git("commit", "-m", "second")
	write("edited", "again")

	got, err := changedFiles(t.Context(), root, "HEAD~1")
	if want := []string{"edited", "new", "old"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if _, err := changedFiles(t.Context(), root, "unknown"); err == nil {
		t.Error("an unknown revision is taken for one with no changes")
	}
}
