package etcd

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// format is the version of the keys, and of the encoding of their values.
const format = 1

// identity is the value of [clusterKey].
type identity struct {
	Format int     `json:"format"`
	ID     name.ID `json:"id"`
}

// commit is the value of [commitKey]. It has either Writes or a Stage.
type commit struct {
	Number  uint64           `json:"number"`
	Follows catalog.Revision `json:"follows"` // the revision of the previous commit
	Writes  []write          `json:"writes,omitempty"`
	Stage   name.ID          `json:"stage,omitzero"`
	Founder name.ID          `json:"founder,omitzero"` // the founding node; set until the cluster's first ordinary commit

	revision catalog.Revision
}

// then returns the commit that makes those writes after c.
func (c commit) then(writes []write) commit {
	return commit{Number: c.Number + 1, Follows: c.revision, Writes: writes}
}

// write is the stored form of a [catalog.Write]. A part of a stage is a list of them.
type write struct {
	Key   string `json:"k"`
	Value []byte `json:"v"`
}

func stageOf(id name.ID) string { return stageDir + id.String() + "/" }

func encode[T identity | commit | fingerprint | term | []write](v T) []byte {
	text, _ := json.Marshal(v) // None of these types can fail to encode.
	return text
}

func decode[T identity | commit | fingerprint | term | []write](kv *mvccpb.KeyValue) (v T, err error) {
	if err := json.Unmarshal(kv.GetValue(), &v); err != nil {
		return v, errDamaged(kv)
	}
	return v, nil
}

// decodeCommit takes a malformed value for a commit that follows none and writes nothing. A
// watcher then finds that it does not fit the history, and a later commit can still replace it.
func decodeCommit(kv *mvccpb.KeyValue) (commit, error) {
	if kv == nil {
		return commit{}, errDamaged(nil)
	}
	c, err := decode[commit](kv)
	if err != nil {
		c = commit{}
	}
	c.revision = catalog.Revision(kv.ModRevision)
	return c, nil
}

// An entry's value is prefixed with the revision of its commit. Zero there
// means the key's own revision in etcd.
const revisionSize = 8

func encodeEntry(value []byte, revision catalog.Revision) []byte {
	return slices.Concat(binary.BigEndian.AppendUint64(nil, uint64(revision)), value)
}

// decodeEntry decodes an entry. For an absent key it returns a nil value and revision zero. A malformed
// entry gets an empty value, which no record has, so that it can be listed and then deleted.
func decodeEntry(key string, kv *mvccpb.KeyValue) catalog.Entry {
	e := catalog.Entry{Write: catalog.Write{Key: key}}
	if kv == nil {
		return e
	}
	e.Value = []byte{}
	if len(kv.Value) >= revisionSize {
		e.Value, e.Revision = kv.Value[revisionSize:], catalog.Revision(binary.BigEndian.Uint64(kv.Value))
	}
	if e.Revision == 0 {
		e.Revision = catalog.Revision(kv.ModRevision)
	}
	return e
}

func errDamaged(kv *mvccpb.KeyValue) error {
	if kv == nil {
		return fmt.Errorf("one of the cluster's keys is missing from etcd: %w", catalog.ErrDiverged)
	}
	return fmt.Errorf("etcd's key %q is not as torpor wrote it: %w", kv.Key, catalog.ErrDiverged)
}

func (c *Client) decodeIdentity(kv *mvccpb.KeyValue) (identity, error) {
	found, err := decode[identity](kv)
	if err == nil && found.Format != format {
		err = fault.Unavailable.Errorf("the cluster in %s has format %d and this torpor reads %d: run a newer torpor", c, found.Format, format)
	}
	return found, err
}

func (c *Client) checkIdentity(kv *mvccpb.KeyValue) error {
	if kv == nil {
		return fault.Unavailable.Errorf("%s holds no cluster under %s, as if it had been wiped: %w", c, c.prefix, catalog.ErrDiverged)
	}
	found, err := c.decodeIdentity(kv)
	if err == nil && found.ID != c.cluster {
		return fault.Unavailable.Errorf("%s holds cluster %s under %s, and this node is of cluster %s: %w", c, found.ID, c.prefix, c.cluster, catalog.ErrDiverged)
	}
	return err
}
