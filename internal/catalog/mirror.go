package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/name"
)

// applyChunk is how many entries are applied before readers get a turn.
const applyChunk = 512

// app is the mirror of one app's records.
type app struct {
	releases  map[name.Release]*Release
	channels  map[name.Channel]Channel
	instances map[name.Instance]*Instance
	secrets   map[name.Instance]Secrets
	leftovers map[name.ID]Leftover
}

func newApp() *app {
	return &app{
		releases:  make(map[name.Release]*Release),
		channels:  make(map[name.Channel]Channel),
		instances: make(map[name.Instance]*Instance),
		secrets:   make(map[name.Instance]Secrets),
		leftovers: make(map[name.ID]Leftover),
	}
}

func (a *app) empty() bool {
	return len(a.releases)+len(a.channels)+len(a.instances)+len(a.secrets)+len(a.leftovers) == 0
}

// applyAll applies a commit. Readers see a small one whole; a bulk change
// appears piecemeal, so that it does not stall requests.
func (c *Catalog) applyAll(entries []Entry, change *Change) error {
	for chunk := range slices.Chunk(entries, applyChunk) {
		var err error
		c.mu.Lock()
		for _, e := range chunk {
			err = errors.Join(err, c.apply(e, change))
		}
		c.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// apply mirrors one entry, and notes it in change unless that is nil.
func (c *Catalog) apply(e Entry, change *Change) error {
	if e.Key == headKey {
		return c.applyHead(e)
	}
	kind, path, _ := strings.Cut(e.Key, "/")
	subject := name.Instance(path)
	a := c.apps[subject.App()]
	if a == nil {
		a = newApp()
		c.apps[subject.App()] = a
	}
	before := a.instances[subject]
	if err := a.apply(kind, subject, e.Value); err != nil {
		return fmt.Errorf("record %q: %w", e.Key, err)
	}
	if a.empty() {
		delete(c.apps, subject.App())
	}
	switch {
	case change == nil:
	case kind == kindChannel, kind == kindSecrets && subject.IsDefault():
		change.Apps = append(change.Apps, subject.App())
	case kind == kindInstance, kind == kindSecrets:
		change.Instances = append(change.Instances, subject)
		if after := a.instances[subject]; before != nil && (after == nil || after.ID != before.ID) {
			change.Removed = append(change.Removed, before.ID)
		}
	}
	return nil
}

func (c *Catalog) applyHead(e Entry) error {
	var h head
	if err := json.Unmarshal(e.Value, &h); err != nil {
		return fmt.Errorf("record %q: %w", e.Key, err)
	}
	if h.Format != format {
		return fmt.Errorf("its format is %d and this torpor reads %d: run a newer torpor", h.Format, format)
	}
	c.head = e.Revision
	return nil
}

func (a *app) apply(kind string, subject name.Instance, value []byte) error {
	switch kind {
	case kindRelease:
		number, err := name.ParseRelease(subject.Local())
		if err != nil {
			return err
		}
		return mirror(a.releases, number, value, new(Release))
	case kindChannel:
		return mirror(a.channels, name.Channel(subject.Local()), value, Channel{})
	case kindInstance:
		return mirror(a.instances, subject, value, &Instance{Name: subject})
	case kindSecrets:
		return mirror(a.secrets, subject, value, Secrets{})
	case kindLeftover:
		id, err := name.ParseID(subject.Local())
		if err != nil {
			return err
		}
		return mirror(a.leftovers, id, value, Leftover{})
	}
	return errors.New("unknown kind of record")
}

// mirror decodes value over record and files it under key; nil deletes the key.
func mirror[K comparable, V any](records map[K]V, key K, value []byte, record V) error {
	if value == nil {
		delete(records, key)
		return nil
	}
	if err := json.Unmarshal(value, &record); err != nil {
		return err
	}
	records[key] = record
	return nil
}

// checkReferences refuses a catalog in which an instance has nothing to run.
func (c *Catalog) checkReferences() error {
	for _, a := range c.apps {
		for n := range a.instances {
			if _, ok := a.resolve(n); !ok {
				return fmt.Errorf("instance %s follows a channel or release that is missing", n)
			}
		}
	}
	return nil
}

func (a *app) resolve(n name.Instance) (Resolved, bool) {
	instance := a.instances[n]
	if instance == nil {
		return Resolved{}, false
	}
	r := Resolved{
		Instance:   instance,
		Release:    a.releases[a.channels[instance.Channel].Release],
		AppSecrets: a.secrets[n.App().Default()],
	}
	if !n.IsDefault() {
		r.OwnSecrets = a.secrets[n]
	}
	return r, r.Release != nil && r.Release.Manifest != nil
}
