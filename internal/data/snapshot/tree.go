package snapshot

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
)

// tree is a state of a directory: a copy's files, and what some deltas have done to them.
type tree struct {
	base    []File
	baseID  name.ID            // the copy that base comes from
	changes map[string]*Change // by path; each sums up all the deltas
	packs   []pack             // of all the deltas; the patches in changes index this
	at      time.Time          // of the last delta
}

// streamedTree returns the last state in a point's streams of deltas, or nil if they have no state.
func (r *Repo) streamedTree(ctx context.Context, p Point) (*tree, error) {
	for _, s := range p.Streams {
		spans, err := r.chainAt(ctx, s, p.At)
		if err != nil {
			return nil, err
		}
		if len(spans) == 0 { // This stream had changed nothing yet, so the previous stream has the state.
			continue
		}
		t, err := r.sumUp(ctx, s, spans)
		if err != nil {
			return nil, err
		}
		t.baseID = s.Base
		if t.base, err = r.baseFiles(ctx, s.Base); err != nil {
			return nil, err
		}
		return t, nil
	}
	return nil, nil
}

// sumUp returns the combined effect of a chain of deltas, as a tree with no base.
func (r location) sumUp(ctx context.Context, s Stream, spans []span) (*tree, error) {
	t := &tree{changes: make(map[string]*Change), at: time.Unix(0, spans[len(spans)-1].at).UTC()}
	for some := range slices.Chunk(spans, transfers) {
		deltas, err := r.readDeltas(ctx, s, some)
		if err != nil {
			return nil, err
		}
		for _, d := range deltas {
			t.apply(d)
		}
	}
	return t, nil
}

func (t *tree) apply(d delta) {
	for _, c := range d.Changes {
		sum := t.changes[string(c.Path)]
		if sum == nil {
			sum = new(Change)
			t.changes[string(c.Path)] = sum
		}
		sum.File, sum.Deleted = c.File, c.Deleted
		for chunk, e := range c.Edits {
			for n := range e.Patches {
				e.Patches[n].Pack += len(t.packs)
			}
			sum.Edit(chunk, e)
		}
		// What a file loses by shrinking can be forgotten: if it grows again, later edits cover that part.
		maps.DeleteFunc(sum.Edits, func(chunk int, _ Edit) bool { return chunk >= CountChunks(sum.Size) })
	}
	t.packs = append(t.packs, d.Packs...)
}

// files returns the state's files, each directory before its contents. Their chunks are the ones to
// which patches apply. A chunk that consists only of patches has an empty hash.
func (t *tree) files() []File {
	if len(t.changes) == 0 {
		return t.base
	}
	var files []File
	chunksBefore := make(map[string][]string)
	for _, f := range t.base {
		if t.changes[string(f.Path)] == nil {
			files = append(files, f)
		} else {
			chunksBefore[string(f.Path)] = f.Chunks
		}
	}
	for at, c := range t.changes {
		if c.Deleted {
			continue
		}
		f := c.File
		f.Chunks = make([]string, CountChunks(f.Size))
		copy(f.Chunks, chunksBefore[at])
		for chunk, e := range c.Edits {
			if e.Hash != "" {
				f.Chunks[chunk] = e.Hash
			}
		}
		files = append(files, f)
	}
	slices.SortFunc(files, func(a, b File) int { return bytes.Compare(sortKey(a), sortKey(b)) })
	return files
}

// sortKey puts the top directory first.
func sortKey(f File) []byte {
	if string(f.Path) == "." {
		return nil
	}
	return f.Path
}

// placedPatch is a patch and the chunk that it belongs to.
type placedPatch struct {
	Patch
	chunk int
}

// eachPatch reads the packs that a tree needs, and calls use with each file's
// patches in each pack. Calls may be concurrent.
func (r location) eachPatch(ctx context.Context, t *tree, use func(c *Change, patches []placedPatch, pack []byte) error) error {
	byPack := make(map[int]map[*Change][]placedPatch)
	for _, c := range t.changes {
		for chunk, e := range c.Edits {
			for _, p := range e.Patches {
				if byPack[p.Pack] == nil {
					byPack[p.Pack] = make(map[*Change][]placedPatch)
				}
				byPack[p.Pack][c] = append(byPack[p.Pack][c], placedPatch{Patch: p, chunk: chunk})
			}
		}
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers / 2) // Packs are larger than chunks.
	for n, byFile := range byPack {
		downloads.Go(func() error {
			content, err := r.readPack(ctx, t.packs[n])
			if err != nil {
				return err
			}
			for c, patches := range byFile {
				if slices.ContainsFunc(patches, func(p placedPatch) bool { return p.Size > len(content)-p.At }) {
					return r.damaged(t.packs[n].key, errors.New("it lacks a patch"))
				}
				if err := use(c, patches, content); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return downloads.Wait()
}
