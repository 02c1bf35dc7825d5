package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// contents lists what a directory's bundle includes, and what it leaves out.
type contents struct {
	root        *os.Root
	filter      *filter
	layout      layout
	entries     []entry
	leftOut     []string
	unpublished []string // the topmost paths that are packed but must not be served
	exposed     []string // the topmost paths that a build may read, though torpor's own rules would leave them out
}

func listContents(root *os.Root, opts PackOptions) (*contents, error) {
	// With links resolved, the name is safe to join: "link/.." is not ".".
	dir, err := filepath.EvalSymlinks(root.Name())
	if err != nil {
		return nil, err
	}
	filter, err := newFilter(dir, opts)
	if err != nil {
		return nil, err
	}
	if info, err := root.Stat("."); err == nil && filter.skips(info) {
		return nil, fault.Invalid.Errorf("%s holds data that must not be deployed: give the app a directory of its own", root.Name())
	}
	c := &contents{root: root, filter: filter}
	if err := c.addChildren("."); err != nil {
		return nil, err
	}
	if filter.published != nil && filter.published.git.err != nil {
		return nil, filter.published.git.err
	}
	if err := c.layout.checkLinks(); err != nil {
		return nil, fmt.Errorf("%w: replace it with a copy, or name it in %s", err, filter.ignoreFile())
	}
	return c, nil
}

func (c *contents) addChildren(dir string) error {
	children, err := os.ReadDir(filepath.Join(c.filter.dir, dir))
	if err != nil {
		return c.filter.unreadable(dir, err)
	}
	for _, child := range children {
		path := path.Join(dir, child.Name())
		info, err := child.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue // A temporary file has been deleted since the listing.
		}
		if err != nil {
			return c.filter.unreadable(path, err)
		}
		if err := c.add(path, info); err != nil {
			return err
		}
	}
	return nil
}

func (c *contents) add(path string, info fs.FileInfo) (err error) {
	if c.filter.leavesOut(path, info) {
		if info.IsDir() {
			path += "/"
		}
		c.leftOut = append(c.leftOut, path)
		return nil
	}
	e := entry{path: path, kind: fileKind(info.Mode()), modified: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		e.size = info.Size()
	case fs.ModeDir:
		e.kind = directory
	case fs.ModeSymlink:
		e.kind = link
		if e.target, err = c.root.Readlink(path); err != nil {
			return c.filter.unreadable(path, err)
		}
	}
	if _, err := c.layout.add(e); err != nil {
		return err
	}
	c.entries = append(c.entries, e)
	if !isBelowLast(path, c.unpublished) && c.filter.withholds(path, info) {
		c.unpublished = append(c.unpublished, path)
	}
	if build := c.filter.context; build != nil && !isBelowLast(path, c.exposed) && c.filter.ignores(path, info) && build.has(path) {
		c.exposed = append(c.exposed, path)
	}
	if e.kind == directory && slices.Contains(c.filter.kept, path) {
		c.leftOut = append(c.leftOut, path+"/")
	} else if e.kind == directory {
		return c.addChildren(path)
	}
	return nil
}

// isBelowLast reports whether path is inside one of the topmost paths that the walk has listed. The
// walk is depth first, so only the last of them can be such a directory.
func isBelowLast(path string, topmost []string) bool {
	return len(topmost) > 0 && strings.HasPrefix(path, topmost[len(topmost)-1]+"/")
}
