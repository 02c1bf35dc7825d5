package walstream

import (
	"slices"

	"github.com/torpor-host/torpor/internal/data/snapshot"
)

// A delta may name a chunk only once the bucket has it, so a new file takes two trips to the bucket. When somebody
// waits, a small file goes inside the delta instead, as patches, while its chunk is uploaded at the same time.
// The next delta then replaces the patches with the chunk. Otherwise every merge, and every new stream, would
// have to send the content again.

// maxInline is the size of the largest chunk that goes inside a delta.
const maxInline = 256 << 10

// inlined is a chunk that the next delta has as patches.
type inlined struct {
	entry  *entry
	chunk  int
	hash   string
	blocks []uint64
}

// inline stages a chunk's content as patches if that saves a waiter time, and reports whether it did.
func (t *tracker) inline(e *entry, offset int64, content []byte, blocks []uint64) bool {
	if !t.isAwaited || t.start != nil || len(content) > maxInline {
		return false
	}
	hash, ok := t.draft.AddBeside(content)
	if !ok {
		return false
	}
	chunk := int(offset / snapshot.ChunkSize)
	t.stage(e).Edit(chunk, snapshot.Edit{Hash: t.draft.AddZeros()}) // This ends any patches of an earlier file at the path.
	for at := 0; at < len(content); at += e.blockSize {
		t.patch(e, offset+int64(at), content[at:min(at+e.blockSize, len(content))])
	}
	t.inlined = append(t.inlined, inlined{entry: e, chunk: chunk, hash: hash, blocks: slices.Clone(blocks)})
	return true
}

// nameInlined stages the chunks that were uploaded beside the last delta, where they are still the files' content.
func (t *tracker) nameInlined(all []inlined) {
	before := len(t.staged)
	for _, in := range all {
		e := in.entry
		if t.entries[string(e.Path)] == e && !t.isLeftOut(string(e.Path)) && in.chunk < len(e.blocks) && slices.Equal(e.blocks[in.chunk], in.blocks) {
			e.Chunks[in.chunk] = in.hash
			t.stage(e).Edit(in.chunk, snapshot.Edit{Hash: in.hash})
		}
	}
	t.onlyNamed = len(t.staged) - before
}
