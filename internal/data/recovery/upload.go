package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

const (
	// The head contains up to maxRecent bytes of records, and any more are written
	// out as parts of up to about partSize.
	maxRecent = 32 << 10
	partSize  = 4 << 20
	// maxAddedParts is how many parts may be added before the whole state is written again.
	maxAddedParts = 64
)

// upload is one process's series of writes to the copy. It begins by writing the whole state,
// and then adds what changes. After an error it must not be used again.
type upload struct {
	place   place
	reader  reader
	head    head
	version bucket.Version
	// maxParts is how many parts the head may come to list. It is zero until the whole state has been written.
	maxParts int
}

// send brings the copy up to date. It contacts nothing if no record has changed.
func (u *upload) send(ctx context.Context) error {
	whole := u.maxParts == 0 || len(u.head.Parts) > u.maxParts
	next := u.head
	next.At = time.Now().UTC()
	if whole {
		u.reader = reader{cfg: u.reader.cfg}
		next.Parts = nil
		next.Recent = nil
	}
	records, err := u.reader.read(ctx)
	if err != nil || len(records) == 0 {
		return err
	}
	if err := allowUntil(u.reader.cfg.State, next.At); err != nil {
		return err
	}
	next.Revision = u.reader.revision
	next.Recent = merge(next.Recent, records)
	if whole || sizeOf(next.Recent) > maxRecent {
		if err := u.flushToParts(ctx, &next); err != nil {
			return err
		}
	}
	if u.version, err = u.place.writeHead(ctx, next, u.version); err != nil {
		return err
	}
	u.head = next
	if !whole {
		return nil
	}
	u.maxParts = len(next.Parts) + maxAddedParts
	return u.place.deletePartsBut(ctx, next.Parts)
}

// allowUntil records on disk, before an upload, that the disk is at least as new as that upload. It
// records a time slightly ahead, so that a burst of uploads costs one write to the disk.
func allowUntil(s *statedir.State, at time.Time) error {
	const ahead = 5 * time.Second
	own := s.Recovery()
	if !at.After(own.Until) {
		return nil
	}
	own.Until = at.Add(ahead)
	return s.SetRecovery(own)
}

// merge appends later to earlier, and drops the earlier records that later replaces.
func merge(earlier, later []record) []record {
	if len(earlier) == 0 {
		return later
	}
	replaced := make(map[string]bool)
	for _, r := range later {
		replaced[r.Key] = true
	}
	return append(slices.DeleteFunc(slices.Clone(earlier), func(r record) bool { return replaced[r.Key] }), later...)
}

func (r record) size() int { return len(r.Key) + len(r.Value) }

func sizeOf(records []record) (size int) {
	for _, r := range records {
		size += r.size()
	}
	return size
}

// flushToParts uploads a head's recent records as parts, and lists the parts in their place.
func (u *upload) flushToParts(ctx context.Context, h *head) error {
	h.Parts = slices.Clone(h.Parts)
	for len(h.Recent) > 0 {
		count := 0
		for size := 0; count < len(h.Recent) && size < partSize; count++ {
			size += h.Recent[count].size()
		}
		id := name.NewID()
		if _, err := u.place.write(ctx, u.place.partKey(id), pack(h.Recent[:count]), bucket.Condition{}); err != nil {
			return err
		}
		h.Parts = append(h.Parts, id)
		h.Recent = h.Recent[count:]
	}
	h.Recent = nil
	return nil
}

// errGarbage marks a failure that leaves the copy current, and only wastes room.
var errGarbage = errors.New("old copies of the node's state were not deleted")

func (p place) deletePartsBut(ctx context.Context, kept []name.ID) error {
	err := p.bucket.List(ctx, p.partsDir(), func(o bucket.Object) error {
		if slices.ContainsFunc(kept, func(id name.ID) bool { return p.partKey(id) == o.Key }) {
			return nil
		}
		return p.bucket.Delete(ctx, o.Key)
	})
	if err == nil {
		err = p.bucket.Tidy(ctx, p.dir(), bucket.AbandonedAfter)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errGarbage, err)
	}
	return nil
}

// retire deletes the copy that a node kept under a key which it no longer uses. The head
// stays, with no records, so that a node which this one has replaced is still shut out.
func retire(ctx context.Context, p place, owner name.ID) error {
	h, version, err := p.readHead(ctx)
	if err != nil && !errors.Is(err, errDamaged) {
		return err
	}
	if version == "" || h.Owner != 0 && h.Owner != owner {
		return nil
	}
	emptied := head{Owner: owner, Host: h.Host, Since: h.Since, Retired: true, At: time.Now().UTC()}
	if _, err := p.writeHead(ctx, emptied, version); err != nil {
		return err
	}
	return p.deletePartsBut(ctx, nil)
}
