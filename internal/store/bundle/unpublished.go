package bundle

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const (
	// unpublishedFile lists the paths of a release that the app may read but the edge must not serve.
	// Each path has a zero byte on either side, and covers everything below it.
	unpublishedFile = ".torpor-unpublished"
	maxUnpublished  = 1 << 20
)

// published finds the files that git ignores in the directories that the edge serves. Such a file is
// probably private, unless the whole directory is ignored, as build output is.
type published struct {
	top  string          // the app's directory, with links resolved
	dirs map[string]bool // the served directories; true for one that is ignored as a whole
	kept []string
	git  *gitignore
	own  []rule // of .torporignore
}

// newPublished returns nil if nothing is served.
func newPublished(top string, own []rule, opts PackOptions) (*published, error) {
	if len(opts.Published) == 0 {
		return nil, nil
	}
	top, err := realPath(top)
	if err != nil {
		return nil, err
	}
	if opts.Builds { // node_modules is left out by default, so a negation of it only asks for an upload, and does not publish it.
		own = slices.Concat([]rule{{globs: []string{"node_modules"}, pattern: "node_modules"}}, own)
	}
	p := &published{top: top, kept: opts.Kept, git: newGitignore(top), own: own}
	p.findDirs(opts.Published)
	return p, nil
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// findDirs looks for the directories that the manifest names.
func (p *published) findDirs(named []string) {
	p.dirs = make(map[string]bool)
	for _, dir := range named {
		// A directory that is missing has nothing to hide, and a link that leads out is refused later.
		if resolved, err := filepath.EvalSymlinks(filepath.Join(p.top, dir)); err == nil {
			if below, err := filepath.Rel(p.top, resolved); err == nil && filepath.IsLocal(below) {
				p.dirs[below] = p.git.ignoresAllOf(resolved)
			}
		}
	}
}

// withholds reports whether a path, with everything below it, must not be served. A deliberate negation in
// .torporignore publishes the path. So does a deliberate negation of a directory above it that git ignores.
func (p *published) withholds(name string, isDir bool) bool {
	if !p.isIgnored(name, isDir) {
		return false
	}
	for ; name != "."; name, isDir = path.Dir(name), true {
		if p.isChosen(name, isDir) && p.isIgnored(name, isDir) {
			return false
		}
	}
	return true
}

// isChosen reports whether .torporignore has a negation whose only purpose can be to publish a
// path. Such a negation has no wildcard, and no earlier line has left the path out. Any other
// negation is about what to upload, as in a list that begins with "*".
func (p *published) isChosen(name string, isDir bool) (chosen bool) {
	names, leftOut := strings.Split(name, "/"), false
	for _, r := range p.own {
		if (isDir || !r.dirOnly) && r.matches(names) {
			chosen = r.negated && (chosen || !leftOut && r.isLiteral())
			leftOut = !r.negated
		}
	}
	return chosen
}

// isIgnored reports whether git ignores a path, in a directory that is served and not ignored as a whole.
func (p *published) isIgnored(name string, isDir bool) bool {
	if p.isNeeded(name) || strings.HasPrefix(path.Base(name), ".") && path.Base(name) != ".well-known" {
		return false // The edge serves no dotfile in any case.
	}
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if wholly, isServed := p.dirs[dir]; isServed && isDir && !wholly {
			// This also reads the directory's rules, which are saved for the build's output.
			return p.git.dir(filepath.Join(p.top, name)).ignored
		} else if isServed {
			return !wholly && p.git.ignores(filepath.Join(p.top, name), false)
		}
	}
	return false
}

// isNeeded reports whether a path is a served or kept path, or a directory above one.
func (p *published) isNeeded(name string) bool {
	leadsTo := func(named string) bool { return named == name || strings.HasPrefix(named, name+"/") }
	for dir := range p.dirs {
		if leadsTo(dir) {
			return true
		}
	}
	return slices.ContainsFunc(p.kept, leadsTo)
}

// listUnpublished returns the content of unpublishedFile, or nil if the file is not needed.
func listUnpublished(paths []string) ([]byte, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	list := []byte("\x00" + strings.Join(paths, "\x00") + "\x00")
	if len(list) > maxUnpublished {
		return nil, fault.Invalid.Errorf("git ignores %d paths in the [[static]] directories, such as %q, which is too many: name them in %s", len(paths), paths[0], ignoreFile)
	}
	return list, nil
}

// IsUnpublished reports whether the edge must not serve a file of a release.
// The links in name must have been resolved.
func IsUnpublished(release *os.Root, name string) (bool, error) {
	list, err := readNote(release, unpublishedFile)
	if err != nil {
		return false, err
	}
	built, err := loadPublished(release)
	if err != nil {
		return false, err
	}
	for isDir := false; name != "."; name, isDir = path.Dir(name), true {
		if bytes.Contains(list, []byte("\x00"+name+"\x00")) || built != nil && built.withholds(name, isDir) {
			return true, nil
		}
	}
	if built != nil {
		return false, built.git.err
	}
	return false, nil
}

// readNote returns a file that Pack has added to a release, or nil if it added none.
func readNote(release *os.Root, name string) ([]byte, error) {
	file, err := openRegular(release.OpenFile, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxUnpublished))
}
