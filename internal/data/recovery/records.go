package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// A record's key is one of these kinds, a slash, and the record's subject.
const (
	kindEntry      = "catalog"
	kindInstance   = "instance"
	kindAppRollout = "book"
	kindSettings   = "settings"
	kindKeys       = "keys"
)

// storedKeys is the value of the record of [kindKeys].
type storedKeys struct {
	Files    statedir.KeyFiles `json:"files"`
	Releases keys.RecoveryKey  `json:"releases"`
}

// reader reads a node's state as records. It remembers their hashes, so that it
// returns only the records that have changed.
type reader struct {
	cfg      Config
	seed     maphash.Seed
	sums     map[uint64]uint64 // the hash of each value, by the hash of its key; nil before the first read
	revision catalog.Revision
}

// read returns the records that have changed since its last call. After an error the reader must not be used again.
func (r *reader) read(ctx context.Context) (records []record, err error) {
	everything := r.sums == nil
	if everything {
		r.seed = maphash.MakeSeed()
		r.sums = make(map[uint64]uint64)
	}
	add := func(kind, about string, value []byte) {
		if one := (record{Key: kind + "/" + about, Value: value}); r.isNew(one) {
			records = append(records, one)
		}
	}
	files, err := r.cfg.State.KeyFiles()
	if err != nil {
		return nil, err
	}
	// The journal comes first. A catalog that is older than its journal looks as if someone had rolled it back.
	exported, err := r.cfg.Journal.Export(ctx, everything)
	if err != nil {
		return nil, err
	}
	addJournal(exported, add)
	r.revision, err = r.cfg.Catalog.Since(ctx, r.revision, func(e catalog.Entry) error {
		add(kindEntry, e.Key, e.Value)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	// Only keys that were in place from before the catalog was read until after are sure to open it.
	if after, err := r.cfg.State.KeyFiles(); err != nil {
		return nil, err
	} else if after != files {
		return nil, errors.New("the keys were being rotated")
	}
	add(kindKeys, "", encode(&storedKeys{Files: files, Releases: r.cfg.State.Recovery().Releases}))
	return records, nil
}

// isNew reports whether a record differs from the last record with the same key, and remembers it.
func (r *reader) isNew(one record) bool {
	key := maphash.String(r.seed, one.Key)
	before, had := r.sums[key]
	if one.Value == nil {
		delete(r.sums, key)
		return had
	}
	r.sums[key] = maphash.Bytes(r.seed, one.Value)
	return !had || before != r.sums[key]
}

func addJournal(exported journal.Export, add func(kind, about string, value []byte)) {
	for id, instance := range exported.Instances {
		value := encode(instance)
		if string(value) == "{}" {
			value = nil
		}
		add(kindInstance, id.String(), value)
	}
	for app, appState := range exported.AppRollouts {
		add(kindAppRollout, string(app), appState)
	}
	if exported.Settings != nil {
		add(kindSettings, "", encode(exported.Settings))
	}
}

func encode[T storedKeys | journal.InstanceExport | journal.Settings](value *T) []byte {
	text, _ := json.Marshal(value) // Each of those types encodes.
	return text
}

// saved is a node's state as the bucket has it.
type saved struct {
	keys      storedKeys
	entries   []catalog.Entry
	instances map[name.ID]*journal.InstanceExport
	rollouts  map[name.App]rollout.AppState
	settings  journal.Settings
}

func decodeRecords(values map[string][]byte, revision catalog.Revision) (*saved, error) {
	s := &saved{instances: make(map[name.ID]*journal.InstanceExport), rollouts: make(map[name.App]rollout.AppState)}
	for key, value := range values {
		if err := s.add(key, value, revision); err != nil {
			return nil, fmt.Errorf("the record %q: %w: run a torpor as new as the one that wrote it", key, err)
		}
	}
	return s, nil
}

func (s *saved) add(key string, value []byte, revision catalog.Revision) (err error) {
	switch kind, about, _ := strings.Cut(key, "/"); kind {
	case kindEntry:
		s.entries = append(s.entries, catalog.Entry{Write: catalog.Write{Key: about, Value: value}, Revision: revision})
		return nil
	case kindInstance:
		id, err := name.ParseID(about)
		s.instances[id] = new(journal.InstanceExport)
		return errors.Join(err, decode(value, s.instances[id]))
	case kindAppRollout:
		s.rollouts[name.App(about)], err = rollout.DecodeAppState(value)
		return err
	case kindSettings:
		return decode(value, &s.settings)
	case kindKeys:
		return decode(value, &s.keys)
	}
	return errors.New("its kind is unknown")
}

// decode refuses an unknown field, since such a field might bar a release from running.
func decode[T storedKeys | journal.InstanceExport | journal.Settings](value []byte, to *T) error {
	decoder := json.NewDecoder(strings.NewReader(string(value)))
	decoder.DisallowUnknownFields()
	return decoder.Decode(to)
}
