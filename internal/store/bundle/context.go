package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

const dockerIgnoreFile = ".dockerignore"

// buildContext decides which files a Dockerfile's build gets, as `docker build` does.
type buildContext struct {
	ignoreFile string // the file that the patterns are from
	lines      []string
	patterns   *patternmatcher.PatternMatcher
	// always lists the files that the node reads itself. It applies the patterns again, so a COPY does not see them.
	always []string
}

// readBuildContext reads the Dockerfile's own ignore file or, if there is none, .dockerignore.
func readBuildContext(dir, dockerfile string) (*buildContext, error) {
	b := &buildContext{ignoreFile: dockerfile + dockerIgnoreFile}
	if _, err := os.Lstat(filepath.Join(dir, b.ignoreFile)); err != nil {
		b.ignoreFile = dockerIgnoreFile
	}
	b.always = []string{dockerfile, b.ignoreFile, ignoreFile}
	text, err := readIgnoreFile(dir, b.ignoreFile)
	if err != nil {
		return nil, err
	}
	if b.lines, err = ignorefile.ReadAll(strings.NewReader(text)); err == nil {
		b.patterns, err = patternmatcher.New(b.lines)
	}
	if err == nil {
		_, err = b.patterns.MatchesOrParentMatches(".") // Some patterns are compiled only when they are first used.
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("%s has a line that is not a valid pattern: %w", b.ignoreFile, err)
	}
	return b, nil
}

// OutsideContext returns, in .dockerignore's syntax, the files of an unpacked bundle that its Dockerfile may not read.
func OutsideContext(dir, dockerfile string) ([]string, error) {
	b, err := readBuildContext(dir, dockerfile)
	if err != nil {
		return nil, err
	}
	return append(b.lines, unpublishedFile, gitRulesFile), nil
}

// has reports whether the build may read a path.
func (b *buildContext) has(path string) bool {
	ignored, _ := b.patterns.MatchesOrParentMatches(path) // If a pattern is invalid, the build says so.
	return !ignored
}

// needs reports whether a path must be uploaded for the build.
func (b *buildContext) needs(path string, isDir bool) bool {
	return b.has(path) || slices.ContainsFunc(b.always, func(file string) bool { return isAtOrBelow(file, path) }) ||
		isDir && b.mayHaveBelow(path)
}

// mayHaveBelow reports whether a negation could bring back something in a directory that is ignored.
func (b *buildContext) mayHaveBelow(dir string) bool {
	return slices.ContainsFunc(b.patterns.Patterns(), func(p *patternmatcher.Pattern) bool {
		return p.Exclusion() && mayMatchBelow(p.String(), dir)
	})
}

func mayMatchBelow(pattern, dir string) bool {
	globs := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		switch {
		case i == len(globs):
			return false
		case strings.Contains(globs[i], anyDepth):
			return true
		case !matchName(globs[i], name):
			return false
		}
	}
	return true
}

func isAtOrBelow(path, dir string) bool {
	return dir == "." || path == dir || strings.HasPrefix(path, dir+"/")
}

// Trim deletes, from an unpacked bundle whose image has been built, the files that only a build's context
// has: .git, .env files, and whatever .torporignore names. A release does not keep or serve those.
func Trim(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	c, err := listContents(root, PackOptions{})
	if err != nil {
		return err
	}
	for _, path := range c.leftOut {
		if path == unpublishedFile || path == gitRulesFile {
			continue
		}
		if err := root.RemoveAll(strings.TrimSuffix(path, "/")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove %q from the release: %w", path, fstree.Cause(err))
		}
	}
	return nil
}
