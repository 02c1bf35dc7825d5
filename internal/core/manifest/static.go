package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"
)

const maxStatics = 20

// Static is a directory that the edge serves with no wake.
type Static struct {
	Path string `toml:"path" json:"path"` // a clean prefix of requests' paths
	Dir  Place  `toml:"dir" json:"dir"`
	// Fallback, unless empty, is the file in Dir that is served in place of a missing file.
	Fallback Place `toml:"fallback" json:"fallback"`
	// MaxAge is how long a browser may use a file without asking again.
	MaxAge Duration `toml:"max_age" json:"max_age"`
}

// Serves reports whether the app has a server that takes requests.
func (m *Manifest) Serves() bool { return m.Listen != ListenNone && m.HasMain() }

// StaticFor returns the rule whose path is the longest prefix of a request's path,
// and the rest of that path. It returns nil if no rule matches.
func (m *Manifest) StaticFor(requestPath string) (found *Static, rest string) {
	for i := range m.Statics {
		s := &m.Statics[i]
		after, ok := strings.CutPrefix(requestPath, strings.TrimSuffix(s.Path, "/"))
		if ok && (after == "" || after[0] == '/') && (found == nil || len(s.Path) > len(found.Path)) {
			found, rest = s, after
		}
	}
	return found, rest
}

func (s *Static) normalize() {
	s.Path = path.Clean("/" + s.Path)
	s.Dir, s.Fallback = Place(s.Dir.clean().Path()), Place(strings.TrimPrefix(string(s.Fallback), "/")).clean()
}

func (m *Manifest) checkStatics() error {
	const list key = "static"
	if len(m.Statics) > maxStatics {
		return list.item(maxStatics).errorf("is given %d times: keep at most %d", len(m.Statics), maxStatics)
	}
	for i, s := range m.Statics {
		k := list.item(i)
		if slices.ContainsFunc(m.Statics[:i], func(other Static) bool { return other.Path == s.Path }) {
			return k.child("path").errorf("%.80q is used twice: give each its own", s.Path)
		}
		if err := cmp.Or(s.check(k), m.checkStaticDir(k.child("dir"), s.Dir)); err != nil {
			return err
		}
	}
	return nil
}

func (s Static) check(k key) error {
	switch {
	case len(s.Path) > maxPath || strings.ContainsAny(s.Path, "?#*") || strings.ContainsFunc(s.Path, unicode.IsControl):
		return k.child("path").errorf(`is %.80q: write the start of a path, such as "/static"`, s.Path)
	case s.Dir == "":
		return k.child("dir").errorf(`is missing: add a line like dir = "public"`)
	case s.Fallback != "" && s.Fallback.check(k) == nil && (s.Fallback.IsDir() || strings.Contains("/"+string(s.Fallback), "/.")):
		return k.child("fallback").errorf(`is %.80q: name a file that may be served, such as "index.html"`, s.Fallback)
	}
	return cmp.Or(
		s.Dir.check(k.child("dir")),
		cmp.Or(s.Fallback, "index.html").check(k.child("fallback")),
		checkDuration(k.child("max_age"), s.MaxAge, 0, 366*day),
	)
}

func (m *Manifest) checkStaticDir(k key, dir Place) error {
	if slices.ContainsFunc(m.Mounts, func(mount Mount) bool { return mount.IsLinked() && mount.Target.Contains(dir.Path()) }) {
		return k.errorf("is %.80q, in a mount, which the node does not read: use a path in the release or in data.keep", dir)
	}
	return nil
}
