package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
)

// matching returns the mutants whose names match a regular expression. It is an error if none does.
func matching(all []mutant, pattern string) ([]mutant, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(m mutant) bool { return !wanted.MatchString(m.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no mutant's name matches %q", pattern)
	}
	return chosen, nil
}

// inPackagesOf returns the mutants whose file is in the same directory as one of files.
// A test file counts too, since a change to it can leave a guard unwatched.
func inPackagesOf(all []mutant, files []string) []mutant {
	changed := make(map[string]bool)
	for _, file := range files {
		changed[path.Dir(file)] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(m mutant) bool { return !changed[path.Dir(m.file)] })
}

// changedFiles returns the tracked files under root that differ from a git
// revision, committed or not. A file that has moved is listed under both names.
func changedFiles(ctx context.Context, root, revision string) ([]string, error) {
	var stderr bytes.Buffer
	diff := exec.CommandContext(ctx, "git", "diff", "--name-only", "--no-renames", "--relative", "-z", "--end-of-options", revision, "--")
	diff.Dir = root
	diff.Stderr = &stderr
	names, err := diff.Output()
	if err != nil {
		return nil, fmt.Errorf("list the changes since %s: %w\n%s", revision, err, &stderr)
	}
	return strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 }), nil
}
