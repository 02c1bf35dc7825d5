package main

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// buildTimeout allows for an empty build cache on a slow machine.
const buildTimeout = 10 * time.Minute

// lab owns one benchmark's files and processes.
type lab struct {
	dir      string
	built    map[string]string // binaries by package
	cleanups []func() error
}

func newLab() (*lab, error) {
	dir, remove, err := rig.TempDir()
	if err != nil {
		return nil, err
	}
	l := &lab{dir: dir, built: map[string]string{}}
	l.onClose(remove)
	// Build as a release is built, and keep an interrupted build's files in the lab.
	if err := errors.Join(os.Setenv("CGO_ENABLED", "0"), os.Setenv("GOTMPDIR", dir)); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) onClose(cleanup func() error) { l.cleanups = append(l.cleanups, cleanup) }

// close runs every cleanup, the latest first.
func (l *lab) close() (err error) {
	for _, cleanup := range slices.Backward(l.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// build compiles a package of the project, once, and returns the binary's path. The
// binary is alone in its directory, so the directory can be deployed.
func (l *lab) build(ctx context.Context, pkg string) (string, error) {
	if binary, ok := l.built[pkg]; ok {
		return binary, nil
	}
	// Killing the go command would orphan its compilers.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildTimeout)
	defer cancel()
	binary := filepath.Join(l.dir, pkg, path.Base(pkg))
	if err := rig.Build(lasting, pkg, binary); err != nil {
		return "", err
	}
	l.built[pkg] = binary
	return binary, ctx.Err()
}
