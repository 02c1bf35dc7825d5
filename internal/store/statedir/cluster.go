package statedir

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
)

const (
	clusterFile = "cluster.json" // exists if catalog.db is a copy of a cluster's catalog
	peerFile    = "peer.key"     // an Ed25519 seed
)

type clusterRecord struct {
	ID name.ID `json:"id"`
}

func (s *State) loadCluster() error {
	err := s.read(clusterFile, func(data []byte) error {
		var record clusterRecord
		if err := json.Unmarshal(data, &record); err != nil || record.ID == 0 {
			return cmp.Or(err, errors.New("it names no cluster"))
		}
		s.Cluster = record.ID
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = s.read(peerFile, func(seed []byte) error {
		if len(seed) != ed25519.SeedSize {
			return fmt.Errorf("it has %d bytes, not %d", len(seed), ed25519.SeedSize)
		}
		s.PeerKey = ed25519.NewKeyFromSeed(seed)
		return nil
	})
	if s.Cluster == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// EnsurePeerKey makes [State.PeerKey] if there is none.
func (s *State) EnsurePeerKey() (err error) {
	if s.PeerKey != nil {
		return nil
	}
	if _, s.PeerKey, err = ed25519.GenerateKey(nil); err != nil {
		return err
	}
	return s.saver(peerFile)(s.PeerKey.Seed())
}

// EnterCluster records that the catalog has become a copy of the given cluster's catalog.
func (s *State) EnterCluster(id name.ID) error {
	s.Cluster = id
	return s.saver(clusterFile)(encodeCluster(id))
}

func encodeCluster(id name.ID) []byte {
	text, _ := json.Marshal(clusterRecord{ID: id}) // It cannot fail.
	return text
}

// KeysFor returns, by name, the key files for a node that joins. A signing node gets this node's own. A
// worker gets the public keys, and a key file that is made for it.
func (s *State) KeysFor(node *catalog.Node) (map[string][]byte, error) {
	own, err := s.KeyFiles()
	if err != nil {
		return nil, err
	}
	if !node.Worker {
		return map[string][]byte{keysFile: []byte(own.Keys), rootFile: []byte(own.Root), trustedFile: []byte(own.Trusted)}, nil
	}
	made, err := s.Keys.ForWorker(node.ID)
	return map[string][]byte{keysFile: made, trustedFile: []byte(own.Trusted)}, err
}

// Membership is what a node gets from the cluster that it joins.
type Membership struct {
	Cluster  name.ID
	Keys     map[string][]byte // see [State.KeysFor]
	Entries  []catalog.Entry
	Revision catalog.Revision
}

// Join creates a cluster member's state in a directory that has no state. Once it has checked the directory, it
// calls enrol with the new node's id and key. After an error the directory still has no state.
func Join(ctx context.Context, dir Dir, enrol func(name.ID, ed25519.PrivateKey) (Membership, error)) (err error) {
	if _, err := os.Lstat(dir.join(privateDir)); err == nil {
		return errHasState(dir)
	}
	s, err := lock(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if _, err := os.Lstat(dir.join(privateDir)); err == nil { // Another node may have created a state before the lock was taken.
		return errHasState(dir)
	}
	id := name.NewID()
	return s.create(ctx, id, func(draft string) error {
		_, key, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		m, err := enrol(id, key)
		if err != nil {
			return err
		}
		return errors.Join(m.writeTo(ctx, draft), writeDurably(filepath.Join(draft, peerFile), key.Seed()))
	})
}

func errHasState(dir Dir) error {
	return fault.Conflict.Errorf("%s holds a node's state already, and a join replaces nothing: move it away, or choose another --state", dir)
}

func (m Membership) writeTo(ctx context.Context, draft string) error {
	for _, file := range []string{keysFile, rootFile, trustedFile} {
		if file == rootFile && len(m.Keys[file]) == 0 {
			continue
		}
		if err := writeDurably(filepath.Join(draft, file), m.Keys[file]); err != nil {
			return err
		}
	}
	store, err := sqlite.Open(ctx, filepath.Join(draft, catalogFile))
	if err != nil {
		return err
	}
	return errors.Join(store.Replace(ctx, m.Revision, m.Entries), store.Close(), writeDurably(filepath.Join(draft, clusterFile), encodeCluster(m.Cluster)))
}
