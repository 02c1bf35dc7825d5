// Package recovery keeps a node's own state in its bucket, and rebuilds a lost node from there.
// Releases are left to package releasecache, and instances' data to package datadir.
//
// The state is a set of records: the catalog's entries, the keys, and what the journal exports.
// Every object is compressed, and encrypted with the node's recovery key:
//
//	nodes/VAULT/head      the node that owns the copy, the list of parts, and the latest records
//	nodes/VAULT/parts/ID  earlier records
//
// VAULT is derived from the key, so nodes that share a bucket never collide. A
// change usually costs one conditional write of the head.
//
// Read uploader.go for the upload, and restore.go for the way back.
package recovery

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const (
	// format versions the head, the parts and the records together.
	format = 1
	// maxObject bounds an object's size, both stored and unpacked.
	maxObject = 256 << 20
	topDir    = "nodes/"
)

var errDamaged = errors.New("it is damaged")

// head is the root object of a node's state in the bucket.
type head struct {
	Format int `json:"format"`
	// Owner is the id of the only node that may write to the bucket. Host and Since say
	// where and when that node was restored, and are zero for the first owner.
	Owner name.ID   `json:"owner"`
	Host  string    `json:"host,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// Retired says that the owner no longer keeps its state under this key.
	Retired bool `json:"retired,omitzero"`

	Process  name.ID          `json:"process"` // the node process that wrote the records
	At       time.Time        `json:"at"`      // when the records were read
	Revision catalog.Revision `json:"revision"`
	// A later record replaces an earlier record with the same key. The records in
	// Recent are later than the records in Parts.
	Parts  []name.ID `json:"parts"`
	Recent []record  `json:"recent"`
}

// record sets a key. A record with no value deletes the key.
type record struct {
	Key   string `json:"k"`
	Value []byte `json:"v,omitempty"`
}

// place is the part of a bucket that one recovery key opens.
type place struct {
	bucket bucket.Bucket
	vault  keys.Vault
}

func placeOf(b bucket.Bucket, key keys.RecoveryKey) place {
	return place{bucket: b, vault: key.Vault("state")}
}

func (p place) dir() string { return topDir + p.vault.Name() + "/" }

func (p place) headKey() string { return p.dir() + "head" }

func (p place) partsDir() string { return p.dir() + "parts/" }

func (p place) partKey(id name.ID) string { return p.partsDir() + id.String() }

// readHead returns the head and its version, which is empty if there is no head. It returns
// the version even with [errDamaged], so that the head can be replaced.
func (p place) readHead(ctx context.Context) (head, bucket.Version, error) {
	h, version, err := read[head](ctx, p, p.headKey())
	if errors.Is(err, bucket.ErrNotFound) {
		return head{}, "", nil
	}
	if err == nil && h.Format != format {
		err = fmt.Errorf("%s in %s has the format %d, and this torpor reads %d: run a newer torpor", p.headKey(), p.bucket, h.Format, format)
	}
	return h, version, err
}

// writeHead replaces the head, on condition that it still has the given version.
func (p place) writeHead(ctx context.Context, h head, version bucket.Version) (bucket.Version, error) {
	h.Format = format
	return p.write(ctx, p.headKey(), pack(h), bucket.Unchanged(version))
}

func (p place) write(ctx context.Context, key string, packed []byte, only bucket.Condition) (bucket.Version, error) {
	sealed := p.vault.Seal(key, packed)
	version, err := p.bucket.Put(ctx, key, bytes.NewReader(sealed), int64(len(sealed)), only)
	if err != nil {
		return "", fmt.Errorf("write to %s: %w", p.bucket, err)
	}
	return version, nil
}

// readRecords replays a head's records, and returns the resulting values by key.
func (p place) readRecords(ctx context.Context, h head) (map[string][]byte, error) {
	values := make(map[string][]byte)
	apply := func(records []record) {
		for _, r := range records {
			if r.Value == nil {
				delete(values, r.Key)
			} else {
				values[r.Key] = r.Value
			}
		}
	}
	for _, id := range h.Parts {
		records, _, err := read[[]record](ctx, p, p.partKey(id))
		if err != nil {
			return nil, err
		}
		apply(records)
	}
	apply(h.Recent)
	return values, nil
}

func pack[T head | []record](content T) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	_ = json.NewEncoder(zipped).Encode(content)               // Both types encode, and a buffer takes every write.
	_ = zipped.Close()
	return packed.Bytes()
}

func read[T head | []record](ctx context.Context, p place, key string) (content T, _ bucket.Version, _ error) {
	sealed, version, err := bucket.Read(ctx, p.bucket, key, maxObject)
	if err != nil {
		return content, "", fmt.Errorf("read %s from %s: %w", key, p.bucket, err)
	}
	packed, err := p.vault.Open(key, sealed)
	var zipped *gzip.Reader
	if err == nil {
		zipped, err = gzip.NewReader(bytes.NewReader(packed))
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(zipped, maxObject)).Decode(&content)
	}
	if err != nil {
		return content, version, fmt.Errorf("read %s from %s: %w", key, p.bucket, errDamaged)
	}
	return content, version, nil
}
