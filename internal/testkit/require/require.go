// Package require skips a test that lacks a part, and says which. Where every
// part has been installed, TORPOR_TEST_ALL=1 makes that a failure.
package require

import (
	"os"
	"testing"
)

// Part skips the test unless the part is present.
func Part(t testing.TB, present bool, part string) {
	t.Helper()
	switch {
	case present:
	case os.Getenv("TORPOR_TEST_ALL") != "":
		t.Fatalf("needs %s", part)
	default:
		t.Skipf("needs %s", part)
	}
}

// Root skips the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	Part(t, os.Geteuid() == 0, "root")
}
