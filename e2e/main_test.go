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

	"github.com/torpor-host/torpor/internal/rig"
)

// nobody is the uid of the node that root runs as an ordinary user.
const nobody = 65534

// The programs that TestMain makes.
var torpor, torporAsNobody, testApp string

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
	torpor, torporAsNobody, testApp = filepath.Join(dir, "torpor"), filepath.Join(dir, "as-nobody"), filepath.Join(dir, "testapp")
	err = errors.Join(
		rig.Build(context.Background(), "cmd/torpor", torpor, buildFlags...),
		rig.Build(context.Background(), "e2e/testapp", testApp),
		os.WriteFile(torporAsNobody, fmt.Appendf(nil, "#!/bin/sh\nexec %s become %d %s \"$@\"\n", testApp, nobody, torpor), 0o755),
		os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"),
		os.Unsetenv("TORPOR_URL"),
	)
	if err == nil {
		m.Run() // The test binary exits with its result.
	}
	return err
}
