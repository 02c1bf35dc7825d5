package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// packSize is how many bytes of patches are stored together.
	packSize = 4 << 20
	// smallDelta is the size up to which a delta's patches are read along with its header, which saves a request.
	smallDelta = 256 << 10
)

// Change is what a delta does to one path.
type Change struct {
	// File describes the path after the change. Its Chunks field is empty: chunks
	// stay as they were, except for Edits.
	File
	Deleted bool         `json:"deleted,omitzero"`
	Edits   map[int]Edit `json:"edits,omitempty"` // by the chunk's index
}

// Edit is what happens to one chunk of a file.
type Edit struct {
	Hash    string  `json:"hash,omitzero"`     // if not empty, the chunk that replaces the old one
	Patches []Patch `json:"patches,omitempty"` // written over the chunk, in order of offset
}

// Patch is new content for one block of a chunk. The block size stays the same until
// the chunk is next replaced whole, so patches never partly overlap.
type Patch struct {
	Offset int `json:"o"` // in the chunk
	Size   int `json:"n"`
	Pack   int `json:"p,omitzero"` // which of the delta's packs has the content
	At     int `json:"a"`          // in that pack
}

func (p Patch) in(pack []byte) []byte { return pack[p.At : p.At+p.Size] }

// Edit applies a later edit on top of the change's existing edit of that chunk.
func (c *Change) Edit(chunk int, later Edit) {
	e := c.Edits[chunk]
	if later.Hash != "" {
		e = Edit{Hash: later.Hash}
	}
	for _, p := range later.Patches {
		at, found := slices.BinarySearchFunc(e.Patches, p, func(a, b Patch) int { return cmp.Compare(a.Offset, b.Offset) })
		if found {
			e.Patches[at] = p
		} else {
			e.Patches = slices.Insert(e.Patches, at, p)
		}
	}
	if c.Edits == nil {
		c.Edits = make(map[int]Edit)
	}
	c.Edits[chunk] = e
}

func (c *Change) clone() *Change {
	other := &Change{File: c.File, Deleted: c.Deleted}
	for chunk, e := range c.Edits {
		other.Edit(chunk, e)
	}
	return other
}

// CountChunks returns how many chunks a file of that size has.
func CountChunks(size int64) int { return int((size + ChunkSize - 1) / ChunkSize) }

// delta takes a directory from one state to a later one. Its object has three parts: the
// length of the second, this header as compressed JSON, and the last of its packs.
type delta struct {
	Changes []*Change `json:"changes"`
	Packs   []pack    `json:"packs,omitempty"`
}

// pack is the content of some patches, one after the other.
type pack struct {
	ID   name.ID `json:"id,omitzero"` // zero for the pack that is in the delta's own object
	Hash string  `json:"hash"`

	// These fields locate the pack. They are set when its delta is read.
	key    string
	offset int64
	packed []byte // nil unless it came with the header
}

func packKey(s Stream, id name.ID) string { return s.prefix() + "packs/" + id.String() }

func (d delta) encode(lastPack []byte) ([]byte, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	header := compress(text)
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header, compress(lastPack)), nil
}

// chunks returns the hashes of the chunks that the delta names.
func (d delta) chunks() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, c := range d.Changes {
			for _, e := range c.Edits {
				if e.Hash != "" && !yield(e.Hash) {
					return
				}
			}
		}
	}
}

// readDeltas returns the headers of some of a stream's deltas, in the same order.
func (r location) readDeltas(ctx context.Context, s Stream, spans []span) ([]delta, error) {
	deltas := make([]delta, len(spans))
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers)
	for n, sp := range spans {
		downloads.Go(func() (err error) {
			deltas[n], err = r.readDelta(ctx, s, sp)
			return err
		})
	}
	return deltas, downloads.Wait()
}

func (r location) readDelta(ctx context.Context, s Stream, sp span) (delta, error) {
	key := sp.key(s)
	content, object, err := r.bucket.Get(ctx, r.prefix+key, 0)
	if err != nil {
		return delta{}, r.readError(key, err)
	}
	defer func() { _ = content.Close() }()
	start := make([]byte, min(object.Size, smallDelta))
	if _, err := io.ReadFull(content, start); err != nil {
		return delta{}, r.readError(key, err)
	}
	const lengthSize = 4
	if len(start) < lengthSize {
		return delta{}, r.damaged(key, io.ErrUnexpectedEOF)
	}
	end := lengthSize + int64(binary.BigEndian.Uint32(start))
	if end > min(object.Size, maxList) {
		return delta{}, r.damaged(key, io.ErrUnexpectedEOF)
	}
	header := make([]byte, end-lengthSize)
	if _, err := io.ReadFull(io.MultiReader(bytes.NewReader(start[lengthSize:]), content), header); err != nil {
		return delta{}, r.readError(key, err)
	}
	d, err := decodeDelta(header)
	if err != nil {
		return delta{}, r.damaged(key, err)
	}
	for n := range d.Packs {
		p := &d.Packs[n]
		if p.ID != 0 {
			p.key = packKey(s, p.ID)
			continue
		}
		p.key, p.offset = key, end
		if object.Size <= smallDelta {
			p.packed = start[end:]
		}
	}
	return d, nil
}

// decodeDelta parses and validates a delta's header. The compression's checksum detects corruption.
func decodeDelta(header []byte) (d delta, _ error) {
	text, err := decoder().DecodeAll(header, nil)
	if err != nil {
		return d, err
	}
	if err := json.Unmarshal(text, &d); err != nil {
		return d, err
	}
	for _, c := range d.Changes {
		if c == nil || c.Size < 0 {
			return d, errors.New("it has an impossible change")
		}
		for chunk, e := range c.Edits {
			impossible := func(p Patch) bool { return min(p.Offset, p.Size, p.Pack, p.At) < 0 || p.Pack >= len(d.Packs) }
			if chunk < 0 || slices.ContainsFunc(e.Patches, impossible) {
				return d, errors.New("it has an impossible edit")
			}
		}
	}
	return d, nil
}

// readPack returns a pack's content, if that matches its hash.
func (r location) readPack(ctx context.Context, p pack) ([]byte, error) {
	if p.packed == nil {
		content, _, err := r.bucket.Get(ctx, r.prefix+p.key, p.offset)
		if err != nil {
			return nil, r.readError(p.key, err)
		}
		defer func() { _ = content.Close() }()
		if p.packed, err = io.ReadAll(io.LimitReader(content, 2*packSize)); err != nil {
			return nil, r.readError(p.key, err)
		}
	}
	content, err := Unpack(p.packed, p.Hash)
	if err != nil {
		return nil, r.damaged(p.key, err)
	}
	return content, nil
}
