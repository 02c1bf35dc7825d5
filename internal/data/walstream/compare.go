package walstream

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/data/snapshot"
)

// plainBlockSize is the unit in which a plain file is compared. A database is compared by pages.
const plainBlockSize = 4096

// unknownBlock stands for the hash of a block whose content in the bucket is
// not known. hashBlock never returns it.
const unknownBlock = 0

// blockSeed is random, so that an app cannot craft two blocks with the same hash.
var blockSeed = maphash.MakeSeed()

func hashBlock(content []byte) uint64 { return max(maphash.Bytes(blockSeed, content), unknownBlock+1) }

func hashBlocks(content []byte, blockSize int) []uint64 {
	hashes := make([]uint64, 0, (len(content)+blockSize-1)/blockSize)
	for block := range slices.Chunk(content, blockSize) {
		hashes = append(hashes, hashBlock(block))
	}
	return hashes
}

// age returns how long ago a file with that stamp last changed.
func age(s snapshot.Stamp) time.Duration { return time.Since(time.Unix(0, s.Changed)) }

// compare reads a file, stages whatever differs from its entry, and reports whether anything
// did. It reads up to the size in info, and does not detect concurrent writes. With remember it
// keeps the blocks' hashes, so that the next change is sent as patches.
func (t *tracker) compare(ctx context.Context, e *entry, f *os.File, info fs.FileInfo, blockSize int, remember bool) (changed bool, _ error) {
	if info.Size() > maxFile {
		return false, errors.New("it is larger than 1 TiB")
	}
	stamp := snapshot.StampOf(info)
	isSettled := age(stamp) > snapshot.StampAge
	e.Stamp, e.seen = snapshot.Stamp{}, stamp
	e.setBlockSize(blockSize)
	if t.buffer == nil {
		t.buffer = make([]byte, snapshot.ChunkSize)
	}
	size := info.Size()
	for offset := int64(0); offset < size; offset += snapshot.ChunkSize {
		if size-offset >= snapshot.ChunkSize && isHole(f, offset) {
			changed = t.compareHole(e, offset) || changed
			continue
		}
		n, err := f.ReadAt(t.buffer[:min(snapshot.ChunkSize, size-offset)], offset)
		if errors.Is(err, io.EOF) { // The file has shrunk.
			size, err = offset+int64(n), nil
		}
		if err = errors.Join(err, context.Cause(ctx), t.draft.Err()); err != nil {
			return changed, err
		}
		if n > 0 && t.compareChunk(e, offset, t.buffer[:n], remember) {
			changed = true
		}
	}
	if size < e.Size {
		changed, e.rewritten = true, true
		t.resize(e, size)
	}
	if isSettled {
		e.Stamp = stamp
	}
	return changed, nil
}

// isHole reports whether the chunk at an offset lies in a hole of a sparse
// file. Such a chunk is all zeros and need not be read.
func isHole(f *os.File, offset int64) bool {
	next, err := f.Seek(offset, unix.SEEK_DATA)
	return errors.Is(err, unix.ENXIO) || err == nil && next >= offset+snapshot.ChunkSize
}

func (t *tracker) compareHole(e *entry, offset int64) (changed bool) {
	chunk, hash := int(offset/snapshot.ChunkSize), t.draft.AddZeros()
	if offset+snapshot.ChunkSize <= e.Size && e.Chunks[chunk] == hash {
		return false
	}
	e.rewritten = e.rewritten || offset < e.Size
	t.resize(e, max(e.Size, offset+snapshot.ChunkSize))
	e.Chunks[chunk] = hash
	if chunk < len(e.blocks) {
		e.blocks[chunk] = nil
	}
	t.stage(e).Edit(chunk, snapshot.Edit{Hash: hash})
	return true
}

func (t *tracker) compareChunk(e *entry, offset int64, content []byte, remember bool) (changed bool) {
	chunk, had := int(offset/snapshot.ChunkSize), int(min(max(e.Size-offset, 0), snapshot.ChunkSize))
	if end := offset + int64(len(content)); end > e.Size {
		t.resize(e, end)
	}
	var old []uint64
	if chunk < len(e.blocks) {
		old = e.blocks[chunk]
	}
	if old != nil {
		t.compared += int64(len(content))
	} else if had > 0 && had <= len(content) && e.Chunks[chunk] == snapshot.HashOf(content[:had]) {
		old = hashBlocks(content[:had], e.blockSize)
	}
	now := hashBlocks(content, e.blockSize)
	var differing []int // the offsets of blocks
	for n, hash := range now {
		if n < len(old) && old[n] == hash {
			continue
		}
		at := n * e.blockSize
		differing = append(differing, at)
		// A short last block may only have been appended to.
		if at < had && (n >= len(old) || old[n] != hashBlock(content[at:min(had, at+e.blockSize, len(content))])) {
			e.rewritten = true
		}
	}
	switch {
	case old == nil && t.inline(e, offset, content, now):
		remember = true
	case old == nil || len(differing)*e.blockSize > snapshot.ChunkSize/2:
		e.Chunks[chunk] = t.draft.AddChunk(content)
		t.stage(e).Edit(chunk, snapshot.Edit{Hash: e.Chunks[chunk]})
	default:
		for _, at := range differing {
			t.patch(e, offset+int64(at), content[at:min(at+e.blockSize, len(content))])
		}
	}
	if remember || chunk < len(e.blocks) && e.blocks[chunk] != nil {
		e.blocks = resized(e.blocks, len(e.Chunks))
		e.blocks[chunk] = now
	}
	return len(differing) > 0
}

// patch stages new content for the block at an offset, which must be within the entry's size.
func (t *tracker) patch(e *entry, offset int64, content []byte) {
	chunk, at := int(offset/snapshot.ChunkSize), int(offset%snapshot.ChunkSize)
	t.stage(e).Edit(chunk, snapshot.Edit{Patches: []snapshot.Patch{t.draft.AddPatch(at, content)}})
	e.Chunks[chunk] = ""
	e.setBlock(chunk, at, hashBlock(content))
}

// resize changes an entry's size. Any added range is unknown until it is compared or patched.
func (t *tracker) resize(e *entry, size int64) {
	count, c := snapshot.CountChunks(size), t.stage(e)
	shrinks, rest := size < e.Size, int(size%snapshot.ChunkSize)
	e.Size, e.Chunks = size, resized(e.Chunks, count)
	e.blocks = e.blocks[:min(len(e.blocks), count)]
	if !shrinks {
		return
	}
	maps.DeleteFunc(c.Edits, func(chunk int, _ snapshot.Edit) bool { return chunk >= count })
	if rest > 0 && count == len(e.blocks) {
		last := e.blocks[count-1]
		e.blocks[count-1] = last[:min(len(last), (rest+e.blockSize-1)/e.blockSize)]
	}
}

// setBlockSize forgets the hashes of blocks of another size. A patched chunk is then sent whole, so patches never overlap.
func (e *entry) setBlockSize(size int) {
	if e.blockSize != size {
		e.blockSize, e.blocks = size, nil
	}
}

// setBlock notes the hash of the block at an offset in a chunk, if the entry keeps block hashes for that chunk.
func (e *entry) setBlock(chunk, at int, hash uint64) {
	if chunk < len(e.blocks) && e.blocks[chunk] != nil {
		n := at / e.blockSize
		e.blocks[chunk] = resized(e.blocks[chunk], max(len(e.blocks[chunk]), n+1))
		e.blocks[chunk][n] = hash
	}
}

// resized cuts a slice to a length, or fills it up with zero values.
func resized[T any](s []T, length int) []T {
	if length <= len(s) {
		return s[:length]
	}
	return append(s, make([]T, length-len(s))...)
}
