package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// mutant is one broken guard: in file, old becomes new. The change must lie within one function's body.
type mutant struct {
	name           string
	file, old, new string
	catcher        catcher
}

// catcher is the test that must fail.
type catcher struct {
	pkg, test string
	seeds     int // of a simulation; zero for as many as it runs with TORPOR_TEST_ALL
}

// seedsTest is the test of each simulation.
const seedsTest = "TestSeedsKeepEveryInvariant"

var (
	simulation = catcher{pkg: "internal/testkit/sim", test: seedsTest}
	cluster    = catcher{pkg: "internal/testkit/sim/nodes", test: seedsTest}
	// longCluster is for guards that only a seed or two in a hundred need.
	longCluster = catcher{pkg: cluster.pkg, test: seedsTest, seeds: 500}
	// brokenInvariant matches the simulation's report of its lowest failing seed.
	brokenInvariant = regexp.MustCompile(`seed (\d+): \[[^]]+]`)

	errSurvived = errors.New("it survived")
)

// lab has test binaries that each contain all the chosen mutants, with none switched on.
type lab struct {
	binaries map[string]string // by the catcher's package
}

// newLab compiles the catchers of the chosen mutants, with its files in dir.
func newLab(ctx context.Context, dir string, chosen []mutant) (*lab, error) {
	overlay, err := writeOverlay(dir, chosen)
	if err != nil {
		return nil, err
	}
	l := &lab{binaries: make(map[string]string)}
	for _, m := range chosen {
		pkg := m.catcher.pkg
		if l.binaries[pkg] != "" {
			continue
		}
		l.binaries[pkg] = filepath.Join(dir, fmt.Sprint("test-", len(l.binaries)))
		compile := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", l.binaries[pkg], "./"+pkg)
		if output, err := compile.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("compile %s with the mutants: %w\n%s", pkg, err, output)
		}
	}
	return l, nil
}

// try returns what caught a mutant. A panic or a hang does not count: it shows
// that the mutant is broken, and not that the guard is watched.
func (l *lab) try(ctx context.Context, m mutant) (evidence string, err error) {
	c := m.catcher
	var flags []string
	if c.test == seedsTest {
		flags = append(flags, "-failures=1")
	}
	if c.seeds != 0 {
		flags = append(flags, fmt.Sprintf("-seeds=%d", c.seeds))
	}
	output, err := l.test(ctx, c, m.name, flags...)
	if err != nil {
		return "", err
	}
	broken := brokenInvariant.FindStringSubmatch(output)
	switch {
	case c.passedIn(output):
		return "", errSurvived
	case c.test == seedsTest && broken != nil:
		return "the simulation in " + c.pkg + ", " + broken[0], l.checkUnmutated(ctx, c, "-seed="+broken[1])
	case c.test != seedsTest && strings.Contains(output, "--- FAIL: "+c.test+" ") && !strings.Contains(output, "panic: "):
		return c.test + " in " + c.pkg, l.checkUnmutated(ctx, c)
	}
	return "", fmt.Errorf("the test ended with no verdict on it:\n%s", output)
}

// checkUnmutated makes sure that the test or seed that failed passes without the
// mutant. Otherwise its failure would prove nothing.
func (l *lab) checkUnmutated(ctx context.Context, c catcher, flags ...string) error {
	output, err := l.test(ctx, c, "", flags...)
	if err == nil && !c.passedIn(output) {
		return fmt.Errorf("%s in %s does not pass even with no mutant:\n%s", c.test, c.pkg, output)
	}
	return err
}

// test runs a catcher with the named mutant switched on, or with none for an
// empty name. It returns the output, whether or not the catcher passes.
func (l *lab) test(ctx context.Context, c catcher, mutantName string, flags ...string) (string, error) {
	args := append([]string{"-test.v", "-test.timeout=5m", "-test.run=^" + c.test + "$"}, flags...)
	test := exec.CommandContext(ctx, l.binaries[c.pkg], args...)
	test.Dir = c.pkg
	// The quick tier has too few seeds.
	test.Env = append(os.Environ(), "TORPOR_TEST_ALL=1", switchVariable+"="+mutantName)
	output, err := test.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		err = nil
	}
	return string(output), err
}

func (c catcher) passedIn(output string) bool {
	return strings.Contains(output, "--- PASS: "+c.test+" ")
}
