package bundle

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const manifestFile = "torpor.toml"

// filter decides what in a directory stays out of its bundle.
type filter struct {
	dir        string
	builds     bool
	skip       []fs.FileInfo
	rules      []rule
	all        bool
	generated  bool // the manifest is generated, and not read from the directory
	kept, only []string
	published  *published
	context    *buildContext // nil unless the app is built from a Dockerfile
	served     []string      // the paths that the node reads from the release of such an app
}

func newFilter(dir string, opts PackOptions) (*filter, error) {
	f := &filter{dir: dir, builds: opts.Builds, all: opts.All, kept: opts.Kept, only: opts.Only, generated: opts.Manifest != nil}
	if !opts.All {
		var err error
		if f.rules, err = readRules(dir); err != nil {
			return nil, err
		}
		if f.published, err = newPublished(dir, f.rules, opts); err != nil {
			return nil, err
		}
	}
	if opts.Dockerfile != "" {
		var err error
		if f.context, err = readBuildContext(dir, opts.Dockerfile); err != nil {
			return nil, err
		}
		f.served = slices.Concat(opts.Published, opts.Pages)
	}
	for _, path := range opts.Skip {
		// A link is skipped along with its target. What cannot be reached
		// cannot be packed either.
		for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
			if info, err := stat(path); err == nil {
				f.skip = append(f.skip, info)
			}
		}
	}
	return f, nil
}

func (f *filter) skips(info fs.FileInfo) bool {
	return slices.ContainsFunc(f.skip, func(skip fs.FileInfo) bool { return os.SameFile(skip, info) })
}

// leavesOut reports whether to leave a path out of the bundle. The path's parent must be in the bundle.
func (f *filter) leavesOut(path string, info fs.FileInfo) bool {
	switch {
	case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return true
	case path == manifestFile && !f.all:
		return f.generated
	case f.skips(info), (path == unpublishedFile || path == gitRulesFile) && !f.all:
		return true
	case f.all:
		return f.only != nil && !slices.ContainsFunc(f.only, func(kept string) bool {
			return isData(path, kept) || strings.HasPrefix(path, kept+"/") || strings.HasPrefix(kept, path+"/")
		})
	case slices.ContainsFunc(f.kept, func(kept string) bool { return isData(path, kept) }):
		return info.Mode().IsRegular() // A link stays in, so that it is refused later.
	case f.context != nil && f.context.needs(path, info.IsDir()):
		return false
	case f.context != nil && !f.isServed(path):
		return true
	}
	return f.ignores(path, info)
}

// isServed reports whether a path is in or above one that the node serves.
func (f *filter) isServed(name string) bool {
	return slices.ContainsFunc(f.served, func(served string) bool {
		served = filepath.Clean(served)
		return isAtOrBelow(name, served) || isAtOrBelow(served, name)
	})
}

// ignoreFile returns the name of the file in which the user says what to leave out.
func (f *filter) ignoreFile() string {
	if f.context != nil {
		return f.context.ignoreFile
	}
	return ignoreFile
}

// IgnoreFileFor returns the name of the file in which to name a path of dir, so that [Pack] leaves it out.
func IgnoreFileFor(dir, path string, opts PackOptions) string {
	if f, err := newFilter(dir, opts); err == nil && f.context != nil && f.context.has(path) {
		return f.context.ignoreFile
	}
	return ignoreFile
}

// ignores reports whether .torporignore, or torpor's defaults, leave a path out.
func (f *filter) ignores(path string, info fs.FileInfo) bool {
	if r, ok := lastMatch(f.rules, path, info.IsDir()); ok {
		return !r.negated
	}
	// A build recreates any file that git ignores and the app needs.
	return f.leavesOutByDefault(path, info) || f.builds && f.withholds(path, info)
}

// withholds reports whether the edge must not serve a path.
func (f *filter) withholds(path string, info fs.FileInfo) bool {
	return f.published != nil && path != manifestFile && f.published.withholds(path, info.IsDir())
}

// isData reports whether path is the kept path, or one of the files that SQLite creates beside it.
func isData(path, kept string) bool {
	suffix, ok := strings.CutPrefix(path, kept)
	return ok && slices.Contains([]string{"", "-wal", "-shm", "-journal"}, suffix)
}

func (f *filter) leavesOutByDefault(path string, info fs.FileInfo) bool {
	switch name := info.Name(); {
	case name == ".git", name == "node_modules" && f.builds:
		return true
	case !info.IsDir():
		return name == ".env" || strings.HasPrefix(name, ".env.")
	case f.builds:
		_, err := os.Lstat(filepath.Join(f.dir, path, "pyvenv.cfg"))
		return err == nil
	}
	return false
}
