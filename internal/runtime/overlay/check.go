package overlay

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

// Check returns an error if a path that the manifest names is unusable in the
// built release, such as a kept path that is a symbolic link.
func Check(release string, m *manifest.Manifest) error {
	root, err := os.OpenRoot(release)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for key, place := range m.Writable {
		err = cmp.Or(err, checkPath(root, key, place))
	}
	for _, s := range m.Statics {
		if !slices.ContainsFunc(m.Data.Keep, func(keep manifest.Place) bool { return keep.Contains(s.Dir.Path()) }) {
			err = cmp.Or(err, checkStatic(root, s))
		}
	}
	return err
}

// checkPath refuses a writable path that is a symbolic link, or that leads through a symbolic link or a file.
func checkPath(root *os.Root, key string, p manifest.Place) error {
	prefix := ""
	for step := range strings.SplitSeq(p.Path(), "/") {
		prefix = path.Join(prefix, step)
		switch info, err := root.Lstat(prefix); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case info.Mode().Type() == fs.ModeSymlink:
			return fault.Invalid.Errorf("%s has %q, but %q is a link, and could leave the app's directory: remove the link, or name what it leads to", key, p, prefix)
		case !info.IsDir() && (prefix != p.Path() || p.IsDir()):
			return fault.Invalid.Errorf("%s has %q, but %q is not a directory", key, p, prefix)
		}
	}
	return nil
}

func checkStatic(root *os.Root, s manifest.Static) error {
	switch info, err := root.Stat(s.Dir.Path()); {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Invalid.Errorf("static.dir is %q, which the release does not have: make it in the build, or add it to data.keep if the app fills it", s.Dir)
	case err != nil:
		return fault.Invalid.Errorf("static.dir is %q, which leaves the app's directory by a link, or cannot be read: %w", s.Dir, errors.Unwrap(err))
	case !info.IsDir():
		return fault.Invalid.Errorf("static.dir is %q, which is not a directory", s.Dir)
	case s.Fallback == "":
		return nil
	}
	if info, err := root.Stat(path.Join(s.Dir.Path(), s.Fallback.Path())); err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("static.fallback is %q, which is not a file in %q", s.Fallback, s.Dir)
	}
	return nil
}
