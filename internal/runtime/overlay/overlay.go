// Package overlay builds views. A view is an instance's own copy of a release's directory, in
// which the manifest's kept and scratch paths are writable. All other files are hard links to
// the release's files, so a view takes space only for its directories.
//
// The links are hard and not symbolic, because frameworks find their directory
// by resolving the path of a source file.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// scratchFiles is the writable directory in a view where scratch files are
// stored. A database there can create its journal next to itself.
const scratchFiles = ".torpor-scratch"

// Plan describes a view.
type Plan struct {
	Release  string // Release is the release's sealed directory.
	Data     string
	Manifest *manifest.Manifest
	Owner    fstree.Owner // Owner owns the paths that the app may write.
}

// Build creates a view at dir, which must not exist. The view's links are relative, so it may be renamed
// only within the same parent directory. Nothing may run in it before Build has returned.
func (p Plan) Build(ctx context.Context, dir string) error {
	b := builder{Plan: p, ctx: ctx, top: dir, links: make(map[string]string), moved: make(map[string]string)}
	for _, keep := range p.Manifest.Data.Keep {
		b.links[keep.Path()] = filepath.Join(p.Data, keep.Path())
	}
	for _, mount := range p.Manifest.Mounts {
		if mount.IsLinked() && mount.IsOutside() {
			b.links[mount.Target.Path()] = mount.Source
		} else if mount.IsLinked() {
			b.links[mount.Target.Path()] = filepath.Join(p.Data, mount.Source)
		}
	}
	for _, place := range p.Manifest.Writable {
		b.places = append(b.places, place.Path())
	}
	for n, scratch := range p.Manifest.Data.Scratch {
		if p.isFile(scratch) {
			stored := path.Join(scratchFiles, strconv.Itoa(n)+"-"+path.Base(scratch.Path()))
			b.links[scratch.Path()], b.moved[stored] = filepath.Join(dir, stored), scratch.Path()
			b.places = append(b.places, scratchFiles)
		}
	}
	if err := b.addDir(".", false); err != nil {
		return fmt.Errorf("make the instance's view of its release: %w", err)
	}
	return nil
}

// isFile reports whether a scratch path is a file. If the release lacks the
// path, it is a file if its name has an extension.
func (p Plan) isFile(scratch manifest.Place) bool {
	if info, err := os.Lstat(filepath.Join(p.Release, scratch.Path())); err == nil {
		return !info.IsDir()
	}
	return !scratch.IsDir() && strings.LastIndexByte(path.Base(scratch.Path()), '.') > 0
}

type builder struct {
	Plan
	ctx    context.Context
	top    string
	links  map[string]string // links maps each path that is a symbolic link to its target.
	places []string          // places lists all writable paths: the links and the scratch paths.
	moved  map[string]string // moved maps each file in scratchFiles to its path in the release.
}

// addDir creates a directory of the view with its contents: the release's
// entries, and the entries that lead to writable paths.
func (b builder) addDir(dir string, scratch bool) error {
	to := filepath.Join(b.top, dir)
	if err := errors.Join(context.Cause(b.ctx), os.Mkdir(to, 0o700)); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(b.Release, dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	children := make(map[string]fs.FileMode, len(entries))
	for _, child := range b.placesBelow(dir) {
		children[child] = fs.ModeDir
	}
	for _, e := range entries {
		children[e.Name()] = e.Type()
	}
	for child, kind := range children {
		if err := b.add(path.Join(dir, child), kind, scratch); err != nil {
			return err
		}
	}
	if err := b.addMoved(dir); err != nil {
		return err
	}
	if scratch {
		return os.Lchown(to, b.Owner.UID, b.Owner.GID)
	}
	return errors.Join(os.Lchown(to, -1, b.Owner.GID), os.Chmod(to, 0o555))
}

func (b builder) add(name string, kind fs.FileMode, scratch bool) error {
	from, to := filepath.Join(b.Release, name), filepath.Join(b.top, name)
	scratch = scratch || slices.Contains(b.places, name)
	switch {
	case b.links[name] != "":
		return b.link(b.links[name], to)
	case kind.IsDir() && !scratch && b.placesBelow(name) == nil && isVirtualEnv(from):
		return b.link(from, to) // Link to the whole virtual environment, since its scripts contain the release's path anyway.
	case kind.IsDir():
		return b.addDir(name, scratch)
	case kind == fs.ModeSymlink:
		target, err := os.Readlink(from)
		return errors.Join(err, os.Symlink(target, to))
	case !kind.IsRegular():
		return nil
	case scratch:
		return copyFile(from, os.OpenFile, to, b.Owner, 0o600)
	}
	err := os.Link(from, to)
	if errors.Is(err, syscall.EMLINK) || errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		// The file already has as many hard links as its filesystem allows, which may be one.
		return copyFile(from, os.OpenFile, to, fstree.Owner{UID: -1, GID: b.Owner.GID}, 0o440)
	}
	return err
}

func (b builder) addMoved(dir string) error {
	for stored, origin := range b.moved {
		if path.Dir(stored) != dir {
			continue
		}
		err := copyFile(filepath.Join(b.Release, origin), os.OpenFile, filepath.Join(b.top, stored), b.Owner, 0o600)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// link creates a symbolic link. A target in the node's state directory is made
// relative, so that the link survives if that directory is renamed.
func (b builder) link(target, at string) (err error) {
	if slices.ContainsFunc([]string{b.Data, b.Release, b.top}, func(dir string) bool { return strings.HasPrefix(target, dir+"/") }) {
		if target, err = filepath.Rel(filepath.Dir(at), target); err != nil {
			return err
		}
	}
	return os.Symlink(target, at)
}

// placesBelow returns the names in a directory that are writable paths, or lead to writable paths.
func (b builder) placesBelow(dir string) (names []string) {
	for _, place := range b.places {
		if rest, ok := strings.CutPrefix(place, dir+"/"); ok || dir == "." {
			first, _, _ := strings.Cut(rest, "/")
			names = append(names, first)
		}
	}
	return names
}

func isVirtualEnv(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil
}
