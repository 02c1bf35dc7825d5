package snapshot

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
)

// maxDeferred is how many bytes a suspended draft keeps in memory.
const maxDeferred = 64 << 20

// smallTransfers is how many objects are uploaded at once beside a delta. Together they are no larger than a pack.
const smallTransfers = 32

// Draft is a delta under construction. It uploads chunks and full packs in the background, a few at a time.
type Draft struct {
	log     *Log
	retry   func(error) bool
	ctx     context.Context // for the uploads; it ends when an upload has failed for good
	cancel  context.CancelFunc
	uploads *errgroup.Group

	packs []pack // the full packs
	tail  []byte // the pack that is being filled

	beside map[string][]byte // chunks to upload at the same time as the delta, by hash

	deferred     []func() error // uploads that have not begun
	deferredSize int
	onFull       func() // nil unless the draft is suspended
}

// NewDraft begins a delta. When a write fails, retry says whether to try it again, and may wait first.
// The caller must call [Draft.Commit], [Draft.Discard] or [Draft.Close].
func (l *Log) NewDraft(ctx context.Context, retry func(error) bool) *Draft {
	d := &Draft{log: l, retry: retry}
	ctx, d.cancel = context.WithCancel(ctx)
	d.uploads, d.ctx = errgroup.WithContext(ctx)
	d.uploads.SetLimit(transfers)
	return d
}

// Err returns why the draft cannot be committed, if that is known already.
func (d *Draft) Err() error { return context.Cause(d.ctx) }

// AddChunk uploads a chunk unless the bucket has it, and returns its hash. The caller may reuse content.
func (d *Draft) AddChunk(content []byte) string {
	hash := HashOf(content)
	d.addChunk(hash, func() []byte { return bytes.Clone(content) })
	return hash
}

func (d *Draft) addChunk(hash string, content func() []byte) {
	if isNew, after := d.log.addChunk(hash); isNew {
		d.send(chunkKey(hash), content(), after)
	}
}

var zerosHash = sync.OnceValue(func() string { return HashOf(make([]byte, ChunkSize)) })

// AddZeros is [Draft.AddChunk] for a whole chunk of zeros, and quick.
func (d *Draft) AddZeros() string {
	d.addChunk(zerosHash(), func() []byte { return make([]byte, ChunkSize) })
	return zerosHash()
}

// AddBeside has a chunk uploaded at the same time as the delta, for a later delta to name. This delta can have
// the content as patches instead, and so need not wait for the chunk. AddBeside reports false, and does
// nothing, if that would save no time: the bucket has the chunk, or the patches would need an upload of their own.
func (d *Draft) AddBeside(content []byte) (hash string, ok bool) {
	hash = HashOf(content)
	if d.log.knows(hash) || len(d.packs) > 0 || len(d.tail)+len(content) > packSize {
		return "", false
	}
	if d.beside == nil {
		d.beside = make(map[string][]byte)
	}
	d.beside[hash] = bytes.Clone(content)
	return hash, true
}

// AddPatch stores the content of the block at an offset in its chunk. The caller may reuse content.
func (d *Draft) AddPatch(offset int, content []byte) Patch {
	if len(d.tail)+len(content) > packSize {
		full := pack{ID: name.NewID(), Hash: HashOf(d.tail)}
		d.send(packKey(d.log.stream, full.ID), d.tail, nil)
		d.packs, d.tail = append(d.packs, full), make([]byte, 0, packSize)
	}
	p := Patch{Offset: offset, Size: len(content), Pack: len(d.packs), At: len(d.tail)}
	d.tail = append(d.tail, content...)
	return p
}

// copyPatches copies a tree's patches into this draft's packs, and points the tree's changes at the copies.
func (d *Draft) copyPatches(ctx context.Context, t *tree) error {
	var adding sync.Mutex // guards the draft and the changes
	return d.log.eachPatch(ctx, t, func(c *Change, patches []placedPatch, pack []byte) error {
		adding.Lock()
		defer adding.Unlock()
		for _, p := range patches { // Each copy replaces its original.
			c.Edit(p.chunk, Edit{Patches: []Patch{d.AddPatch(p.Offset, p.in(pack))}})
		}
		return d.Err()
	})
}

// Carry returns changes for a stream's first delta that keep the given paths as the previous stream had them.
func (d *Draft) Carry(ctx context.Context, start Start, paths []string) ([]*Change, error) {
	if start.before == nil {
		return nil, nil
	}
	some := &tree{changes: make(map[string]*Change), packs: start.before.packs}
	for _, at := range paths {
		if c := start.before.changes[at]; c != nil {
			some.changes[at] = c.clone()
		}
	}
	return slices.Collect(maps.Values(some.changes)), d.copyPatches(ctx, some)
}

// send uploads an object in the background, once after is closed. after may be nil.
func (d *Draft) send(key string, content []byte, after <-chan struct{}) {
	upload := func() error {
		if after != nil {
			<-after // A delete has its own time limit.
		}
		return d.put(key, compress(content))
	}
	if d.onFull == nil {
		d.uploads.Go(upload)
		return
	}
	d.deferred, d.deferredSize = append(d.deferred, upload), d.deferredSize+len(content)
	if d.deferredSize > maxDeferred {
		d.onFull()
		d.Resume()
	}
}

func (d *Draft) put(key string, packed []byte) error {
	for {
		err := d.log.putPacked(d.ctx, key, packed)
		if err == nil {
			d.log.noteProgress()
		}
		if err == nil || d.ctx.Err() != nil || !d.retry(err) {
			return err
		}
	}
}

// Suspend defers uploads until [Draft.Resume], so that the caller never waits for the bucket. If the
// deferred content outgrows its memory limit, the draft calls onFull and resumes by itself.
func (d *Draft) Suspend(onFull func()) { d.onFull = onFull }

// Resume starts the deferred uploads.
func (d *Draft) Resume() {
	for _, upload := range d.deferred {
		d.uploads.Go(upload)
	}
	d.deferred = nil
	d.deferredSize = 0
	d.onFull = nil
}

// Commit writes the changes as the stream's next state, which contains no write
// later than at. After an error the log is unusable.
func (d *Draft) Commit(ctx context.Context, changes []*Change, at time.Time) error {
	l := d.log
	l.mu.Lock()
	next := span{from: l.last, to: l.last + 1, at: at.UnixNano()}
	l.mu.Unlock()
	return d.commit(ctx, changes, next)
}

func (d *Draft) commit(ctx context.Context, changes []*Change, sp span) error {
	defer d.Close()
	if err := d.uploads.Wait(); err != nil {
		return err
	}
	whole := delta{Changes: changes, Packs: append(d.packs, pack{Hash: HashOf(d.tail)})}
	for range whole.chunks() {
		sp.namesChunks = true
		break
	}
	object, err := whole.encode(d.tail)
	if err != nil {
		return err
	}
	d.uploads, d.ctx = errgroup.WithContext(ctx) // The earlier uploads' context ended with Wait.
	d.uploads.SetLimit(smallTransfers)
	d.uploads.Go(func() error { return d.put(sp.key(d.log.stream), object) })
	for hash, content := range d.beside {
		d.addChunk(hash, func() []byte { return content })
	}
	if err := d.uploads.Wait(); err != nil {
		return err
	}
	var packs []name.ID
	for _, p := range d.packs {
		packs = append(packs, p.ID)
	}
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	d.log.deltas[sp], d.log.last = packs, max(d.log.last, sp.to)
	return nil
}

// Discard ends a draft that has no changes. The chunks that it was given still reach the bucket, for a later delta to name.
func (d *Draft) Discard() error {
	defer d.Close()
	return d.uploads.Wait()
}

// Close cancels the draft's uploads and waits for them.
func (d *Draft) Close() {
	d.cancel()
	_ = d.uploads.Wait() // Commit reports the error, if anyone needs it.
}
