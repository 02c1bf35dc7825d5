package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
)

// MaxNeeds is the most dependencies that an app may have.
const MaxNeeds = 20

// Need is a dependency: another app, which is kept awake whenever any launch of this app runs.
type Need struct {
	App name.App `toml:"app" json:"app"`
	// Shared says that every instance uses the dependency's default instance, and
	// not the instance with the same local name.
	Shared bool `toml:"shared" json:"shared"`
	// As, unless empty, is the name by which this app knows the dependency.
	As string `toml:"as" json:"as,omitempty"`
	// Until is how far the dependency must have come before a launch of this app starts.
	Until Until `toml:"until" json:"until,omitempty"`
}

// Name returns the name by which the app knows its dependency.
func (n Need) Name() string { return cmp.Or(n.As, string(n.App)) }

// Prefix returns the prefix of the variables that give the dependency's address, such as "DB_".
func (n Need) Prefix() string {
	prefix := strings.ToUpper(strings.ReplaceAll(n.Name(), "-", "_")) + "_"
	if prefix[0] <= '9' {
		return "_" + prefix
	}
	return prefix
}

// PrefixOf returns the prefix with which the app gets a dependency's variables.
func (m *Manifest) PrefixOf(need Need) string {
	if m.GetsOnlyPrefixedEnv() {
		return "TORPOR_" + need.Prefix()
	}
	return need.Prefix()
}

// For returns the instance of the dependency that an instance uses.
func (n Need) For(dependent name.Instance) name.Instance {
	if n.Shared || dependent.IsDefault() {
		return n.App.Default()
	}
	return name.Instance(string(n.App) + "/" + dependent.Local())
}

func (m *Manifest) checkNeeds() error {
	const list key = "needs"
	most := MaxNeeds
	if m.IsProject() {
		most = MaxServices
	}
	if len(m.Needs) > most {
		return list.errorf("has %d apps: keep at most %d", len(m.Needs), most)
	}
	for i, need := range m.Needs {
		k := list.item(i)
		_, badApp := name.ParseApp(string(need.App))
		_, badName := name.ParseApp(need.Name())
		switch {
		case badApp != nil || badName != nil:
			return k.wrap(cmp.Or(badApp, badName))
		case need.App == m.Name || need.App == m.Project:
			return k.errorf("has the app itself, which would be a cycle: remove it")
		case slices.ContainsFunc(m.Needs[:i], func(other Need) bool { return other.Name() == need.Name() || other.App == need.App }):
			return k.errorf("has %s twice: keep one", need.Name())
		}
	}
	return nil
}

func (m *Manifest) checkPrivate() error {
	if err := checkChoice("network", cmp.Or(m.Network, NetworkGuarded), NetworkGuarded, NetworkHost); err != nil {
		return err
	}
	switch {
	case m.Public:
	case len(m.Hosts) > 0:
		return key("hosts").errorf("has no use with public = false: remove one of the two")
	case len(m.Statics) > 0:
		return key("static").errorf("has no use with public = false: remove one of the two")
	}
	return nil
}

// HasHosts reports whether the edge routes requests to the app.
func (m *Manifest) HasHosts() bool { return m.Public && m.Listen != ListenNone }
