// Package require decides which tests run.
//
// By default `go test` runs the quick tier: it skips the slow tests, and those
// that lack a part such as PHP or root. TORPOR_TEST_ALL=1 is for a machine that
// has every part. It adds the slow tests, and makes a missing part a failure.
package require

import (
	"flag"
	"os"
	"testing"
)

// All reports whether TORPOR_TEST_ALL is set.
func All() bool { return os.Getenv("TORPOR_TEST_ALL") != "" }

// Slow skips the test unless TORPOR_TEST_ALL is set or the -run flag chose it.
func Slow(t testing.TB) {
	t.Helper()
	if !All() && flag.Lookup("test.run").Value.String() == "" {
		t.Skip("slow: name it with -run, or set TORPOR_TEST_ALL=1")
	}
}

// Seeds returns how many random cases a test is to try: all with
// TORPOR_TEST_ALL, and quick without.
func Seeds(quick, all uint64) uint64 {
	if All() {
		return all
	}
	return quick
}

// Part skips the test unless the part is present. With TORPOR_TEST_ALL it fails the test instead.
func Part(t testing.TB, present bool, part string) {
	t.Helper()
	switch {
	case present:
	case All():
		t.Fatalf("needs %s", part)
	default:
		t.Skipf("needs %s", part)
	}
}

// Root is [Part] for a test that must run as root.
func Root(t testing.TB) {
	t.Helper()
	Part(t, os.Geteuid() == 0, "root")
}
