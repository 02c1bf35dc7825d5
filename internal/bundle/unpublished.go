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

	"github.com/torpor-host/torpor/internal/fault"
)

const (
	// unpublishedFile lists the paths of a release that the app may read and the edge
	// must not serve. Each has a zero byte on either side, and covers all that is below it.
	unpublishedFile = ".torpor-unpublished"
	maxUnpublished  = 1 << 20
)

// published finds what git ignores in the directories that the edge serves. Such
// a file is likely to be private, unless the whole directory is ignored, as build output is.
type published struct {
	top  string          // the app's directory
	dirs map[string]bool // those that are served, and whether each is ignored as a whole
	kept []string
	git  *gitignore
}

// newPublished returns nil if nothing is served.
func newPublished(top string, opts PackOptions) (*published, error) {
	if len(opts.Published) == 0 {
		return nil, nil
	}
	top, err := filepath.Abs(top)
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		return nil, err
	}
	p := &published{top: top, dirs: make(map[string]bool), kept: opts.Kept, git: newGitignore(top)}
	for _, dir := range opts.Published {
		// A directory that is missing has nothing to hide, and a link that leads out is refused later.
		if resolved, err := filepath.EvalSymlinks(filepath.Join(top, dir)); err == nil {
			if below, err := filepath.Rel(top, resolved); err == nil && filepath.IsLocal(below) {
				p.dirs[below] = p.git.ignoresAllOf(resolved)
			}
		}
	}
	return p, nil
}

// withholds reports whether a path, with all that is below it, is not to be served.
func (p *published) withholds(name string, isDir bool) bool {
	if p.isNeeded(name) || strings.HasPrefix(path.Base(name), ".") && path.Base(name) != ".well-known" {
		return false // The edge serves no dotfile in any case.
	}
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if wholly, isServed := p.dirs[dir]; isServed {
			return !wholly && p.git.ignores(filepath.Join(p.top, name), isDir)
		}
	}
	return false
}

// isNeeded reports whether a path is on the way to one that the manifest names.
func (p *published) isNeeded(name string) bool {
	leadsTo := func(named string) bool { return named == name || strings.HasPrefix(named, name+"/") }
	for dir := range p.dirs {
		if leadsTo(dir) {
			return true
		}
	}
	return slices.ContainsFunc(p.kept, leadsTo)
}

// listUnpublished returns the content of unpublishedFile, or nil if there is to be none.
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

// IsUnpublished reports whether the edge must not serve a path of a release. The path has no link in it.
func IsUnpublished(release *os.Root, name string) (bool, error) {
	file, err := openRegular(release.OpenFile, unpublishedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	list, err := io.ReadAll(io.LimitReader(file, maxUnpublished))
	for ; name != "."; name = path.Dir(name) {
		if bytes.Contains(list, []byte("\x00"+name+"\x00")) {
			return true, nil
		}
	}
	return false, err
}
