package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// Setting is a key of the manifest that can change without a deploy, such as "sleep.idle".
type Setting string

const ignoreSets Setting = "sleep.ignore_sets"

// Settings lists every setting, in the manifest's order.
var Settings = func() (all []Setting) {
	for _, known := range knownKeys {
		k := known.table.child(known.name)
		if k == "data.replicate" || Setting(k) == AttachedDatabases || slices.Contains([]key{"sleep", "wake", "access", "limits"}, known.table) {
			all = append(all, Setting(k))
		}
	}
	return all
}()

// ParseSetting validates the name of a setting.
func ParseSetting(text string) (Setting, error) {
	if s := Setting(text); slices.Contains(Settings, s) {
		return s, nil
	}
	k := key(text)
	if parent := Setting(k.parent()); slices.Contains(Settings, parent) {
		return "", fault.Invalid.Errorf("%.60q is a part of %s, which is set as a whole, as in %[2]s='{ %.20s = ... }'", text, parent, text[len(parent)+1:])
	}
	if slices.ContainsFunc(knownKeys, func(known knownKey) bool { return known.table.child(known.name) == k }) {
		return "", fault.Invalid.Errorf("%s cannot be set without a deploy: only sleep.*, wake.*, access.*, limits.*, data.replicate and database.attached can", k)
	}
	last := text[strings.LastIndexByte(text, '.')+1:]
	if meant, ok := nearestKey(k.parent(), last); ok && slices.Contains(Settings, Setting(meant.table.child(meant.name))) {
		return "", fault.Invalid.Errorf("unknown key %.60q: did you mean %s?", text, meant.table.child(meant.name))
	}
	return "", fault.Invalid.Errorf("unknown key %.60q: `torpor config ls` lists the keys", text)
}

// in returns the setting's field of a manifest.
func (s Setting) in(m *Manifest) reflect.Value {
	field := reflect.ValueOf(m).Elem()
	for part := range strings.SplitSeq(string(s), ".") {
		field, _ = fieldByTag(field, part)
	}
	return field
}

// Layer has the settings of the node, of one app or of one instance. It is never changed once it is shared.
type Layer map[Setting]Value

// Layers has all that can override an instance's manifest, or stand in for what that leaves out.
type Layers struct{ Node, App, Instance Layer }

// IsEmpty reports whether the layers change no manifest.
func (l Layers) IsEmpty() bool { return len(l.Node)+len(l.App)+len(l.Instance) == 0 }

// Source says where a setting's value comes from.
type Source string

// The sources. Each wins over those before it.
const (
	FromDefault  Source = "default"
	FromNode     Source = "node"
	FromManifest Source = "manifest"
	FromApp      Source = "app"
	FromInstance Source = "instance"
)

// Conflict is a value that a manifest cannot take, such as a password for an app that takes no requests.
type Conflict struct {
	Setting Setting
	Source  Source
	Err     error
}

// Configured is a manifest with its layers applied.
type Configured struct {
	*Manifest
	sources map[Setting]Source // of the values that come from a layer
	// Conflicts lists the values that were passed over. The value below each one stays in force.
	Conflicts []Conflict
}

// With applies layers to a copy of m.
func (m *Manifest) With(layers Layers) Configured {
	c := Configured{Manifest: new(*m), sources: make(map[Setting]Source)}
	defaults := maps.Clone(layers.Node)
	maps.DeleteFunc(defaults, func(s Setting, _ Value) bool { return slices.Contains(Settings, s) && m.sets(s) })
	// `torpor init` names a set in every manifest, which would otherwise keep the node's sets from all those apps.
	if sets, has := layers.Node[ignoreSets]; has && len(m.Sleep.IgnoreSets) > 0 && sets != None {
		if all, err := ignoreSets.Extend(m.Value(ignoreSets), string(sets)); err == nil && all != m.Value(ignoreSets) {
			defaults[ignoreSets] = all
		}
	}
	c.apply(defaults, FromNode)
	c.apply(layers.App, FromApp)
	c.apply(layers.Instance, FromInstance)
	return c
}

// Source returns where a setting's value comes from.
func (c Configured) Source(s Setting) Source {
	switch {
	case c.sources[s] != "":
		return c.sources[s]
	case c.sets(s):
		return FromManifest
	}
	return FromDefault
}

func (c *Configured) apply(layer Layer, source Source) {
	for _, s := range slices.Sorted(maps.Keys(layer)) {
		next := *c.Manifest
		err := next.set(s, layer[s])
		// A fault that a manifest from an earlier version has anyway must not cost it, say, its password.
		if err == nil && c.checkSettings(nil) == nil {
			err = next.checkSettings(nil)
		}
		if err != nil {
			c.Conflicts = append(c.Conflicts, Conflict{Setting: s, Source: source, Err: err})
			continue
		}
		*c.Manifest = next
		c.sources[s] = source
	}
}

func (m *Manifest) set(s Setting, v Value) error {
	if _, err := ParseSetting(string(s)); err != nil { // A later version may have stored it.
		return err
	}
	alone, err := s.load(v)
	if err == nil {
		s.in(m).Set(s.in(alone))
		m.needAttached()
	}
	return err
}

// sets reports whether the manifest has a value of its own for a setting, which the node's default must not replace.
func (m *Manifest) sets(s Setting) bool {
	return slices.Contains(m.Explicit, s) || m.Value(s) != Default().Value(s)
}

// noteExplicit lists the settings that a file gives, but that [Manifest.sets] could not tell from their values.
func (m *Manifest) noteExplicit(given lines) {
	for _, s := range Settings {
		if given.has(key(s)) && !m.sets(s) {
			m.Explicit = append(m.Explicit, s)
		}
	}
}

// checkSettings runs every check that involves a setting.
func (m *Manifest) checkSettings(given lines) error {
	return cmp.Or(
		m.checkNoListener(),
		m.Limits.check(),
		m.Sleep.validate(),
		checkDuration("wake.max_wait", m.Wake.MaxWait, millisecond, hour),
		checkDurationOrNever("wake.page_after", m.Wake.PageAfter, 0, hour),
		m.checkReplication(),
		m.checkAccess(given),
		m.checkHandshake(),
		m.checkDatabase(),
	)
}

// CutAssignment splits KEY=VALUE. isAddition says that it was KEY+=VALUE.
func CutAssignment(text string) (_ Setting, typed string, isAddition bool, _ error) {
	k, typed, found := strings.Cut(text, "=")
	if !found { // The text may have a password's hash, so the error quotes only its start.
		return "", "", false, fault.Invalid.Errorf("%.24q has no =: write KEY=VALUE, as in sleep.idle=5m", text)
	}
	k, isAddition = strings.CutSuffix(strings.TrimSpace(k), "+")
	s, err := ParseSetting(strings.TrimSpace(k))
	return s, typed, isAddition, err
}
