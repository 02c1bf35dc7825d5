package manifest

import (
	"cmp"
	"errors"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

// MaxSize is the size of the largest manifest, in bytes.
const MaxSize = 1 << 20

// defaultStatus is the response to an ignored request while the instance sleeps.
const defaultStatus = 200

// Parse returns the valid manifest in data, with defaults for what it leaves
// out. An error gives the file's name, the line if there is one, and a remedy.
func Parse(file string, data []byte) (*Manifest, error) {
	if err := textfile.CheckSize(file, data, MaxSize); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(file, data)
	if err != nil {
		return nil, err
	}
	root, err := parseTOML(file, []byte(text))
	if err != nil {
		return nil, err
	}
	m, given := Default(), lines{}
	if err := m.load(root, given); err != nil {
		blamed, _ := errors.AsType[keyError](err)
		return nil, textfile.Errorf(file, given.nearest(blamed.key), "%w", err)
	}
	return m, nil
}

// load sets m from a document, and records in given where each key was.
func (m *Manifest) load(root *value, given lines) error {
	if err := decode(root, m, given); err != nil {
		return err
	}
	if err := m.normalize(given); err != nil {
		return err
	}
	if err := m.validate(given); err != nil {
		return err
	}
	m.noteExplicit(given)
	return m.setSpecs()
}

// normalize converts values that have several spellings to one, and fills in
// the defaults that depend on other keys.
func (m *Manifest) normalize(given lines) (err error) {
	m.InstanceHost = strings.TrimSuffix(strings.ToLower(m.InstanceHost), ".")
	m.Stop.Signal = strings.TrimPrefix(strings.ToUpper(m.Stop.Signal), "SIG")
	for i := range m.Sleep.Ignore {
		if !given.has(key("sleep.ignore").item(i).child("status")) {
			m.Sleep.Ignore[i].Status = defaultStatus
		}
	}
	for i := range m.Schedules {
		m.Schedules[i].setDefaults()
	}
	if m.Handshake != nil {
		m.Handshake.setDefaults(given)
	}
	if !given.has("scale.max") {
		m.Scale.Max = max(m.Scale.Min, 1)
	}
	if !given.has("data.replicate") {
		m.Data.Replicate = m.Data.IsDurable() || m.Data.Failover
	}
	m.Access.normalize(given)
	m.Pages.normalize()
	m.normalizePlaces()
	m.needAttached()
	m.normalizeTCP(given)
	if !m.Serves() {
		m.setNoListenerDefaults(given)
	}
	m.setProjectDefaults(given)
	// The node does not see the traffic of these, so it has no proof that they are idle.
	if (len(m.UDP) > 0 || m.Container.Network == HostNetwork && !m.Serves()) && !given.has("sleep.idle") {
		m.Sleep.Idle = Never
	}
	m.Hosts, err = distinctHosts(m.Hosts)
	return cmp.Or(err, m.normalizeRedirects(given))
}

// distinctHosts parses hosts as they were typed, and drops the repeats.
func distinctHosts(typed []name.Route) ([]name.Route, error) {
	hosts := []name.Route{}
	seen := map[name.Route]bool{}
	for i, s := range typed {
		host, err := name.ParseRoute(string(s))
		if err != nil {
			return nil, key("hosts").item(i).blame(err)
		}
		if !seen[host] {
			seen[host] = true
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}
