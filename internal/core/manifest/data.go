package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	maxPlaces    = 100
	maxPlacePath = 1023
)

// Data says which paths in the app's directory can be written, and where else the data is kept.
type Data struct {
	Keep    []Place `toml:"keep" json:"keep"`       // paths that are stored in the data directory
	Scratch []Place `toml:"scratch" json:"scratch"` // paths of which each instance has a copy, for the life of the release

	Replicate bool `toml:"replicate" json:"replicate"`
	// SyncEvery is how often changes are sent while the instance is awake. See [Data.SyncInterval].
	SyncEvery Duration `toml:"sync_every" json:"sync_every,omitzero"`
	// CopyEvery is how often the instance may be paused for a long time, when there
	// is no other way to get a consistent copy of its files.
	CopyEvery Duration `toml:"copy_every" json:"copy_every"`
	ParkAfter Duration `toml:"park_after" json:"park_after"`
	// Failover lets another node take over an instance whose node is lost.
	Failover bool `toml:"failover" json:"failover"`
	// Durable is nil if the manifest leaves it out. See [Data.IsDurable].
	Durable *bool `toml:"durable" json:"durable,omitzero"`
}

// Mount makes a directory available to the app.
type Mount struct {
	// Source is relative to the data directory, unless it is absolute.
	Source string `toml:"source" json:"source"`
	// Target is where the app sees the directory. In a container it is absolute. For a process it is relative
	// to the app's directory, or else empty or equal to Source if the app uses the directory where it is.
	Target   Place `toml:"target" json:"target"`
	ReadOnly bool  `toml:"read_only" json:"read_only"`
	// App, unless empty, is the app in whose data directory Source is: the app's project, or another service of that.
	App name.App `toml:"app" json:"app,omitempty"`
	// NoCopy keeps an empty source from being filled with what a container's image has at the target.
	NoCopy bool `toml:"no_copy" json:"no_copy,omitzero"`
}

// IsOutside reports whether the source is outside the data directory.
func (m Mount) IsOutside() bool { return path.IsAbs(m.Source) }

// WritesToLender reports whether the mount lets the app write to another app's data directory.
func (m Mount) WritesToLender() bool { return m.App != "" && !m.ReadOnly }

// WritesOutside reports whether the mount lets the app write outside any data directory.
func (m Mount) WritesOutside() bool { return m.IsOutside() && !m.ReadOnly }

// IsLinked reports whether the mount appears in the app's directory.
func (m Mount) IsLinked() bool { return m.Target != "" && !path.IsAbs(string(m.Target)) }

// Place is a clean path below the app's directory. A final slash says that it is a directory.
type Place string

// Path returns the place without a final slash.
func (p Place) Path() string { return strings.TrimSuffix(string(p), "/") }

// IsDir reports whether the place ends in a slash, which marks a directory.
func (p Place) IsDir() bool { return strings.HasSuffix(string(p), "/") }

// Contains reports whether a clean path is the place, or below it.
func (p Place) Contains(other string) bool {
	rest, ok := strings.CutPrefix(other, p.Path())
	return p == "." || ok && (rest == "" || rest[0] == '/')
}

// clean accepts "./media/" and, as typed on Windows, `media\`.
func (p Place) clean() Place {
	text := strings.ReplaceAll(string(p), `\`, "/")
	cleaned := path.Clean(text)
	switch {
	case text == "":
		return ""
	case strings.HasSuffix(text, "/") && cleaned != "." && cleaned != "/":
		return Place(cleaned + "/")
	}
	return Place(cleaned)
}

func (p Place) check(k key) error {
	switch text := p.Path(); {
	case p == "":
		return k.errorf(`is empty: write a path in the app's directory, such as "media/"`)
	case len(p) > maxPlacePath || strings.ContainsFunc(text, unicode.IsControl) || p != p.clean():
		return k.errorf("has %.80q, which is not a plain path", p)
	case path.IsAbs(string(p)) || text == ".." || strings.HasPrefix(text, "../"):
		return k.errorf("has %.80q, which leaves its directory: write a path below it, with no leading / or ..", p)
	}
	return nil
}

// NeedsView reports whether each instance needs a view: its own copy of the app's directory.
func (m *Manifest) NeedsView() bool {
	return len(m.Data.Keep)+len(m.Data.Scratch) > 0 || slices.ContainsFunc(m.Mounts, Mount.IsLinked)
}

func (m *Manifest) normalizePlaces() {
	for _, list := range [][]Place{m.Data.Keep, m.Data.Scratch} {
		for i := range list {
			list[i] = list[i].clean()
		}
	}
	for i := range m.Mounts {
		mount := &m.Mounts[i]
		mount.Source, mount.Target = Place(mount.Source).clean().Path(), Place(mount.Target.clean().Path())
		if m.IsContainer() && mount.Target == "" && mount.IsOutside() {
			mount.Target = Place(mount.Source)
		}
	}
	m.Dockerfile = m.Dockerfile.clean()
	for i := range m.Statics {
		m.Statics[i].normalize()
	}
}

// declaredPlace is a place together with the manifest key that names it.
type declaredPlace struct {
	key
	Place
}

func (m *Manifest) declaredPlaces() (all []declaredPlace) {
	for i, p := range m.Data.Keep {
		all = append(all, declaredPlace{key("data.keep").item(i), p})
	}
	for i, p := range m.Data.Scratch {
		all = append(all, declaredPlace{key("data.scratch").item(i), p})
	}
	for i, mount := range m.Mounts {
		if mount.IsLinked() {
			all = append(all, declaredPlace{key("mount").item(i).child("target"), mount.Target})
		}
	}
	return all
}

// Writable yields each place that a view must create, with the key that names it.
func (m *Manifest) Writable(yield func(key string, p Place) bool) {
	for _, c := range m.declaredPlaces() {
		if !yield(c.String(), c.Place) {
			return
		}
	}
}

func (m *Manifest) checkPlaces() error {
	declaredPlaces := m.declaredPlaces()
	if len(declaredPlaces) > maxPlaces || len(m.Mounts) > maxPlaces {
		return key("data").errorf("and [[mount]] name more than %d paths: name the directories that hold them", maxPlaces)
	}
	for i, mount := range m.Mounts {
		k := key("mount").item(i)
		err := mount.checkSource(k)
		if m.IsContainer() {
			err = cmp.Or(err, checkContainerMount(k, mount, m.Mounts[:i]))
		} else {
			err = cmp.Or(err, mount.check(k))
		}
		if err != nil {
			return err
		}
	}
	for i, c := range declaredPlaces {
		if err := cmp.Or(c.check(c.key), c.checkAmong(declaredPlaces[:i])); err != nil {
			return err
		}
	}
	return nil
}

func (c declaredPlace) checkAmong(earlier []declaredPlace) error {
	switch {
	case c.Path() == "." || c.Path() == File:
		return c.errorf("has %q: name the files or directories in it that the app writes", c.Place)
	case strings.ContainsAny(c.Path(), "*?"):
		return c.errorf("has %.80q, but patterns are not matched: name a file, or the directory that holds them", c.Place)
	}
	for _, other := range earlier {
		// Inside a scratch directory, the app could replace the link to a kept path,
		// and would then lose those files at the next deploy.
		if c.Contains(other.Path()) || other.Contains(c.Path()) {
			return c.errorf("has %.80q, which overlaps %.80q in %s: keep one", c.Place, other.Place, other.key)
		}
	}
	return nil
}

func (m Mount) checkSource(k key) error {
	source := k.child("source")
	switch {
	case m.Source == "":
		return source.errorf(`is missing: add a line like source = "/srv/photos"`)
	case strings.ContainsFunc(m.Source, unicode.IsControl) || len(m.Source) > maxPlacePath:
		return source.errorf("is %.80q, which is not a plain path", m.Source)
	}
	return nil
}

// check checks a mount of an app that runs as a process.
func (m Mount) check(k key) error {
	source, target := k.child("source"), k.child("target")
	switch {
	case m.IsOutside() && (m.IsLinked() || m.Target == "" || string(m.Target) == m.Source):
		return nil
	case !m.IsLinked():
		return target.errorf(`is %.80q: a process sees the machine's own paths, so write a path in the app's directory, such as "photos"`, m.Target)
	case m.ReadOnly:
		return k.child("read_only").errorf("cannot be enforced in the data directory, which is the app's own: remove it")
	}
	return Place(m.Source).check(source)
}
