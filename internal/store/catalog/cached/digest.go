package cached

import (
	"bytes"
	"context"
	"crypto/sha3"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// digest is a hash of a set of entries, to which an entry can be added, and from which one can be
// removed, without reading the others. It is LtHash: each entry is expanded to 1024 numbers of
// 16 bits, and those are summed. A sum of plain hashes would let a forger find a set that collides.
type digest [2048]byte

func (d *digest) add(w catalog.Write) { d.mix(w, 1) }

func (d *digest) remove(w catalog.Write) { d.mix(w, math.MaxUint16) } // That is -1, modulo 2^16.

func (d *digest) mix(w catalog.Write, times uint16) {
	if w.Value == nil || w.Key == catalog.SignatureKey {
		return
	}
	entry := slices.Concat(binary.AppendUvarint(nil, uint64(len(w.Key))), []byte(w.Key), w.Value)
	expanded := sha3.SumSHAKE128(entry, len(d))
	for n := 0; n < len(d); n += 2 {
		sum := binary.LittleEndian.Uint16(d[n:]) + times*binary.LittleEndian.Uint16(expanded[n:])
		binary.LittleEndian.PutUint16(d[n:], sum)
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (d digest) MarshalText() ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *digest) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(d) {
		return errors.New("the digest is malformed")
	}
	copy(d[:], decoded)
	return nil
}

// manyKeys is the number of keys from which listing the copy is faster than getting each.
const manyKeys = 2000

// change is a write that alters the copy.
type change struct {
	catalog.Write
	before []byte // nil if the copy lacks the key
}

// changesTo returns what writes would alter in a copy. It keeps only the last write to each key,
// and only if that has an effect. A write that has none would not show in a digest.
func changesTo(ctx context.Context, local Copy, writes []catalog.Write) ([]change, error) {
	var changes []change
	index := make(map[string]int, len(writes))
	for _, w := range writes {
		if at, seen := index[w.Key]; seen {
			changes[at].Write = w
			continue
		}
		index[w.Key] = len(changes)
		changes = append(changes, change{Write: w})
	}
	if len(changes) >= manyKeys {
		_, err := local.List(ctx, func(e catalog.Entry) error {
			if at, written := index[e.Key]; written {
				changes[at].before = e.Value
			}
			return nil
		})
		return slices.DeleteFunc(changes, change.isIdle), err
	}
	for n := range changes {
		e, err := local.Get(ctx, changes[n].Key)
		if err != nil {
			return nil, err
		}
		changes[n].before = e.Value
	}
	return slices.DeleteFunc(changes, change.isIdle), nil
}

func (c change) isIdle() bool {
	return (c.before == nil) == (c.Value == nil) && bytes.Equal(c.before, c.Value)
}

// valueIn returns the value that changes give a key, or nil.
func valueIn(changes []change, key string) []byte {
	if at := slices.IndexFunc(changes, func(c change) bool { return c.Key == key }); at >= 0 {
		return changes[at].Value
	}
	return nil
}

// digestAfter returns the digest that a copy would have after changes. ours is the copy's statement, or nil.
func digestAfter(ctx context.Context, local Copy, ours *statement, changes []change) (d digest, err error) {
	if ours != nil {
		d = ours.Digest
	} else {
		_, err = local.List(ctx, func(e catalog.Entry) error { d.add(e.Write); return nil })
	}
	for _, c := range changes {
		d.remove(catalog.Write{Key: c.Key, Value: c.before})
		d.add(c.Write)
	}
	return d, err
}
