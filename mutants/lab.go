package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// mutant is one broken guard: in file, old becomes new.
type mutant struct {
	name           string
	file, old, new string
	catcher        catcher
}

// catcher is the test that must fail.
type catcher struct {
	pkg, test string
	seeds     int // of a simulation; zero for as many as it runs by default
}

// seedsTest is the test of each simulation.
const seedsTest = "TestSeedsKeepEveryInvariant"

var (
	simulation = catcher{pkg: "internal/testkit/sim", test: seedsTest}
	cluster    = catcher{pkg: "internal/testkit/sim/nodes", test: seedsTest}
	// longCluster is for guards that only a seed or two in a hundred need.
	longCluster = catcher{pkg: cluster.pkg, test: seedsTest, seeds: 500}
	// brokenInvariant matches the simulation's report of its lowest failing seed.
	brokenInvariant = regexp.MustCompile(`seed \d+: \[[^]]+]`)

	errSurvived = errors.New("it survived")
)

// apply returns the mutated text of the file, which is looked for under root.
func (m mutant) apply(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return nil, err
	}
	if n := strings.Count(string(text), m.old); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, and not once: bring the mutant up to date", m.file, m.old, n)
	}
	return []byte(strings.Replace(string(text), m.old, m.new, 1)), nil
}

// lab compiles and runs tests, with its files in dir.
type lab struct{ dir string }

// checkUnmutated makes sure that the catchers exist and pass, or their failing would prove nothing.
func (l lab) checkUnmutated(ctx context.Context, chosen []mutant) error {
	checked := make(map[catcher]bool)
	for _, m := range chosen {
		if checked[m.catcher] {
			continue
		}
		checked[m.catcher] = true
		output, err := l.test(ctx, m.catcher)
		if err != nil {
			return err
		}
		if !strings.Contains(output, "--- PASS: "+m.catcher.test+" ") {
			return fmt.Errorf("%s in %s does not pass even with no mutant:\n%s", m.catcher.test, m.catcher.pkg, output)
		}
	}
	return nil
}

// try returns what caught a mutant. A panic or a hang does not count: it shows
// that the mutant is broken, and not that the guard is watched.
func (l lab) try(ctx context.Context, m mutant) (evidence string, err error) {
	overlay, err := l.overlay(m)
	if err != nil {
		return "", err
	}
	output, err := l.test(ctx, m.catcher, "-overlay", overlay)
	switch {
	case err != nil:
		return "", err
	case strings.Contains(output, "--- PASS: "+m.catcher.test+" "):
		return "", errSurvived
	case m.catcher.test == seedsTest && brokenInvariant.MatchString(output):
		return "the simulation in " + m.catcher.pkg + ", " + brokenInvariant.FindString(output), nil
	case m.catcher.test != seedsTest && strings.Contains(output, "--- FAIL: "+m.catcher.test+" ") && !strings.Contains(output, "panic: "):
		return m.catcher.test + " in " + m.catcher.pkg, nil
	}
	return "", fmt.Errorf("the test ended with no verdict on it:\n%s", output)
}

// overlay writes the mutated file, and returns the path of an overlay that puts it in place.
func (l lab) overlay(m mutant) (string, error) {
	text, err := m.apply(".")
	if err != nil {
		return "", err
	}
	source, overlay := filepath.Join(l.dir, "mutant.go"), filepath.Join(l.dir, "overlay.json")
	config, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{m.file: source}})
	return overlay, errors.Join(err, os.WriteFile(source, text, 0o600), os.WriteFile(overlay, config, 0o600))
}

// test returns a catcher's output, whether or not it passes.
func (l lab) test(ctx context.Context, c catcher, buildFlags ...string) (string, error) {
	binary := filepath.Join(l.dir, "test")
	args := append([]string{"test", "-c", "-vet=off", "-ldflags=-s -w", "-o", binary}, buildFlags...)
	if output, err := exec.CommandContext(ctx, "go", append(args, "./"+c.pkg)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile %s: %w\n%s", c.pkg, err, output)
	}
	test := exec.CommandContext(ctx, binary, "-test.v", "-test.timeout=5m", "-test.run=^"+c.test+"$")
	test.Dir = c.pkg
	if c.seeds != 0 {
		test.Args = append(test.Args, fmt.Sprintf("-seeds=%d", c.seeds))
	}
	output, err := test.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		err = nil
	}
	return string(output), err
}
