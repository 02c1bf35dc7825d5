// Package e2e tests the torpor binary from outside, with real apps.
//
// Each test has a node of its own. None depends on how fast the machine is: it
// asserts order and lower bounds on time, and holds an app at the point of
// interest with a switch (see testapp) for as long as it needs.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// nobody is the uid of the node that root runs as an ordinary user.
const nobody = 65534

// The programs that TestMain makes.
var torpor, torporClient, torporWithCrashPoints, torporAsNobody, testApp, ledgerApp string

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// The tests mostly wait, so more of them than cores can run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	flag.Parse()
	syscall.Umask(0o022) // Apps' users must be able to read what the tests write.

	dir, remove, err := rig.TempDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	err = errors.Join(
		buildPrograms(dir),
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
func buildPrograms(dir string) (err error) {
	build := func(file, pkg string, flags ...string) string {
		path := filepath.Join(dir, file)
		err = errors.Join(err, rig.Build(context.Background(), pkg, path, flags...))
		return path
	}
	testApp = build("testapp", "e2e/testapp", "-race=false")
	ledgerApp = build("ledger", "e2e/testapp/ledger", "-race=false")
	torporClient = build("client", "cmd/torpor", "-race=false")
	torpor = build("torpor", "cmd/torpor", buildFlags...)
	torporWithCrashPoints = build("with-crash-points", "cmd/torpor", "-tags=crashpoints", "-race=false") // It is started hundreds of times.
	torporAsNobody = filepath.Join(dir, "as-nobody")
	script := fmt.Appendf(nil, "#!/bin/sh\nexec %s become %d %s \"$@\"\n", testApp, nobody, torpor)
	return errors.Join(err, os.WriteFile(torporAsNobody, script, 0o755))
}
