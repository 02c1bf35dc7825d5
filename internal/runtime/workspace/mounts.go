package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// CheckAllowed refuses each of a manifest's mounts, devices and powers that the node does not allow, on a line of its own.
func (w *Workspace) CheckAllowed(m *manifest.Manifest) error {
	refusals := w.checkPowers(m)
	for _, mount := range m.Mounts {
		if mount.IsOutside() {
			_, err := w.allowedSource(mount.Source)
			refusals = errors.Join(refusals, err)
		}
	}
	return refusals
}

// CheckMounts is [Workspace.CheckAllowed], and also returns a warning for each
// mount that the app's user seems unable to use, or that a preview could write to.
func (w *Workspace) CheckMounts(ctx context.Context, m *manifest.Manifest, preview bool) (warnings []string, _ error) {
	user, err := w.userOf(ctx, m.Name, preview)
	if err := errors.Join(err, w.CheckAllowed(m)); err != nil {
		return nil, err
	}
	for _, mount := range m.Mounts {
		switch source := realPath(mount.Source); {
		case !mount.IsOutside():
		case preview && !mount.ReadOnly:
			warnings = append(warnings, fmt.Sprintf("the preview shares %s with the app's other instances, and may write to it", mount.Source))
		case user != nil && !m.IsContainer() && !isOpenTo(source, *user, !mount.ReadOnly):
			warnings = append(warnings, fmt.Sprintf("the modes of %s keep out the app's user; `setfacl -R -m u:%d:rwX %[1]s` lets it in", source, user.UID))
		}
	}
	return warnings, nil
}

// readOnlyMounts returns the real paths of the read-only mounts. It checks every mount again,
// because settings and symbolic links may have changed since the deploy.
func (w *Workspace) readOnlyMounts(m *manifest.Manifest) (dirs []string, _ error) {
	for _, mount := range m.Mounts {
		if !mount.IsOutside() {
			continue
		}
		source, err := w.allowedSource(mount.Source)
		if err != nil {
			return nil, err
		}
		if mount.ReadOnly {
			dirs = append(dirs, source)
		}
	}
	return dirs, nil
}

// allowedSource returns the real path of a mount's source, if the node allows it.
func (w *Workspace) allowedSource(source string) (string, error) {
	resolved, missing := filepath.EvalSymlinks(source)
	if missing != nil {
		resolved = source
	}
	allows := func(dir string) bool {
		return contains(realPath(dir), resolved) || missing != nil && contains(dir, source)
	}
	state := realPath(filepath.Dir(w.cfg.Dir))
	switch allowed := slices.ContainsFunc(w.cfg.AllowMounts, allows); {
	case !allowed && resolved != source:
		return "", fault.Invalid.Errorf("mount.source %s leads by a link to %s, which is in no directory that `serve --allow-mount` names", source, resolved)
	case !allowed:
		return "", fault.Invalid.Errorf("mount.source %s is not allowed on this node: start it with `--allow-mount %[1]s`", source)
	case missing != nil:
		return "", fault.Invalid.Errorf("mount.source %s cannot be used: %w", source, errors.Unwrap(missing))
	case contains(resolved, state) || contains(state, resolved):
		return "", fault.Invalid.Errorf("mount.source %s overlaps the node's state directory: name another", source)
	}
	return resolved, nil
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func contains(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// isOpenTo guesses from a path's mode whether user can use it. If the path has an
// access list, the group bits show the most that the list grants.
func isOpenTo(path string, user runner.User, toWrite bool) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	need := fs.FileMode(0o4)
	if toWrite {
		need |= 0o2
	}
	owns := int(info.Sys().(*syscall.Stat_t).Uid) == user.UID
	return owns || info.Mode()&need == need || info.Mode()>>3&need == need && toWrite
}
