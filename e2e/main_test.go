// Package e2e tests the torpor binary from outside, with real apps.
//
// Each test has a node of its own. None depends on how fast the machine is: it
// asserts order and lower bounds on time, and holds an app at the point of
// interest with a switch (see testapp) for as long as it needs.
//
// By default only the tests that call quick get a node, and the others skip.
// TORPOR_TEST_ALL=1 runs them all, and the -run flag runs those that it matches.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// nobody is the uid of the node that root runs as an ordinary user.
const nobody = 65534

// testsPerCore is the default for -parallel. The tests mostly wait, so several can share a core.
const testsPerCore = 4

// The programs that TestMain makes, and their directory.
var torpor, torporClient, torporAsNobody, testApp, ledgerApp, programsDir string

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// This comes before the flags are parsed, so that the user's value wins.
	if err := flag.Set("test.parallel", strconv.Itoa(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	flag.Parse()
	syscall.Umask(0o022) // Apps' users must be able to read what the tests write.

	dir, remove, err := rig.TempDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	programsDir = dir
	err = errors.Join(
		buildPrograms(),
		os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"),
		os.Unsetenv("TORPOR_URL"),
	)
	if err == nil {
		m.Run() // The test binary exits with its result.
	}
	return err
}

// buildPrograms gives the race detector, if the tests have it, to nodes alone. It
// triples the cost of a command, and delays each exit of an app by a second.
func buildPrograms() (err error) {
	build := func(file, pkg string, flags ...string) string {
		path := filepath.Join(programsDir, file)
		err = errors.Join(err, rig.Build(context.Background(), pkg, path, flags...))
		return path
	}
	testApp = build("testapp", "e2e/testapp", "-race=false")
	ledgerApp = build("ledger", "e2e/testapp/ledger", "-race=false")
	torpor = build("torpor", "cmd/torpor", buildFlags...)
	torporClient = torpor
	if len(buildFlags) > 0 {
		torporClient = build("client", "cmd/torpor", "-race=false")
	}
	torporAsNobody = filepath.Join(programsDir, "as-nobody")
	script := fmt.Appendf(nil, "#!/bin/sh\nexec %s become %d %s \"$@\"\n", testApp, nobody, torpor)
	return errors.Join(err, os.WriteFile(torporAsNobody, script, 0o755))
}

// buildWithCrashPoints builds a torpor that kills itself where TORPOR_CRASH_FILE
// says. It has no race detector, because it is started hundreds of times.
var buildWithCrashPoints = sync.OnceValues(func() (string, error) {
	path := filepath.Join(programsDir, "with-crash-points")
	return path, rig.Build(context.Background(), "cmd/torpor", path, "-tags=crashpoints", "-race=false")
})

// quickTests has as its keys the names of the tests that have called quick.
var quickTests sync.Map

// quick puts a test and its subtests in the tier that runs by default. That tier
// covers each of the product's main promises once, with no Docker, etcd or S3 server.
func quick(t *testing.T) { quickTests.Store(t.Name(), true) }

// slowUnlessQuick treats a test as slow unless it or its parent has called quick.
func slowUnlessQuick(t *testing.T) {
	t.Helper()
	parent, _, _ := strings.Cut(t.Name(), "/")
	if _, isQuick := quickTests.Load(parent); !isQuick {
		require.Slow(t)
	}
}
