package nodes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const deliveryPoll = 20 * time.Millisecond

// etcd is what the nodes share.
type etcd struct {
	commits   [][]catalog.Entry // the catalog's; revision n is at n-1
	committed chan struct{}     // the next commit closes it
	records   map[string]catalog.Entry
	leases    map[name.ID]lease

	down, doubtful spell
}

func newEtcd() etcd {
	return etcd{committed: make(chan struct{}), records: make(map[string]catalog.Entry), leases: make(map[name.ID]lease)}
}

func (e *etcd) revision() catalog.Revision { return catalog.Revision(len(e.commits)) }

// between returns the latest write to each key after one revision, up to another.
func (e *etcd) between(after, upTo catalog.Revision) map[string]catalog.Entry {
	latest := make(map[string]catalog.Entry)
	for _, entry := range slices.Concat(e.commits[after:upTo]...) {
		latest[entry.Key] = entry
	}
	return latest
}

func inOrder(entries map[string]catalog.Entry) (all []catalog.Entry) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		all = append(all, entries[key])
	}
	return all
}

func (e *etcd) commit(writes []catalog.Write) {
	entries := make([]catalog.Entry, len(writes))
	for n, w := range writes {
		entries[n] = catalog.Entry{Write: w, Revision: e.revision() + 1}
	}
	e.commits = append(e.commits, entries)
	close(e.committed)
	e.committed = make(chan struct{})
}

// lease is a node's lease, and counts the leases that the node has taken.
type lease struct {
	spell
	term catalog.Revision
}

func (e *etcd) revoke(id name.ID) { e.leases[id] = lease{term: e.leases[id].term} }

// lapse names a node that must have had no lease since a term. It is its own context key.
type lapse struct {
	node name.ID
	term catalog.Revision
}

// store is a node's [catalog.Store]: a copy on its disk, which follows etcd.
type store struct{ *node }

func (s store) List(_ context.Context, each func(catalog.Entry) error) (revision catalog.Revision, err error) {
	var entries []catalog.Entry
	s.locked(func() { entries, revision = inOrder(s.etcd.between(0, s.copied)), s.copied })
	for _, e := range entries {
		err = errors.Join(err, each(e))
	}
	return revision, err
}

func (s store) Commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write) (catalog.Revision, error) {
	lost, takeover := ctx.Value(lapse{}).(lapse)
	var revision catalog.Revision
	err := s.write(ctx, writes[0].Key, func() error {
		revision = s.etcd.revision()
		switch {
		case takeover && (s.etcd.leases[lost.node].lasts() || s.etcd.leases[lost.node].term != lost.term):
			return catalog.ErrLive
		case s.etcd.between(0, revision)[guard.Key].Revision != guard.Revision:
			return catalog.ErrStale
		}
		s.etcd.commit(writes)
		revision++
		s.judgeCommit(s.machine, writes, takeover)
		return nil
	})
	if err != nil && !errors.Is(err, catalog.ErrStale) {
		return 0, err
	}
	for s.catalog.Revision() < revision { // Like the real store, this does not keep a caller waiting for an etcd that is unreachable.
		if !sleep(s.alive, deliveryPoll) || s.isCut(toEtcd) {
			return 0, catalog.ErrUnknown
		}
	}
	return revision, err
}

func (s store) Watch(ctx context.Context, after catalog.Revision, apply func([]catalog.Entry, catalog.Revision) error) error {
	for ctx.Err() == nil {
		var entries []catalog.Entry
		var revision catalog.Revision
		var committed chan struct{}
		s.locked(func() {
			revision, committed = s.etcd.revision(), s.etcd.committed
			entries = inOrder(s.etcd.between(after, revision))
		})
		if revision == after {
			select {
			case <-committed:
			case <-ctx.Done():
			}
			continue
		}
		if !s.hear(ctx) {
			continue
		}
		s.locked(func() { s.copied = max(s.copied, revision) })
		if err := apply(entries, revision); err != nil {
			return err
		}
		after = revision
	}
	return ctx.Err()
}

// hear reports whether a watch's event has come. That may be well after the answer to a later call.
func (s store) hear(ctx context.Context) bool {
	d := s.diceFor("watch" + string(s.name))
	return s.thaw() && sleep(ctx, d.upTo(time.Millisecond, time.Millisecond, 2*time.Second)) && s.cross(ctx, toEtcd, "watch") == nil
}

// records is a node's [membership.Records].
type records struct{ *node }

func (r records) Get(ctx context.Context, key string) ([]byte, catalog.Revision, error) {
	var found catalog.Entry
	err := r.call(ctx, toEtcd, key, func() error { found = r.etcd.records[key]; return nil })
	return found.Value, found.Revision, err
}

func (r records) Put(ctx context.Context, key string, value []byte, ifRevision catalog.Revision) (catalog.Revision, error) {
	return ifRevision + 1, r.write(ctx, key, func() error {
		before := r.etcd.records[key]
		if before.Revision != ifRevision {
			return catalog.ErrStale
		}
		r.judgeTransferRecord(r.machine, key, before.Value, value)
		r.etcd.records[key] = catalog.Entry{Write: catalog.Write{Key: key, Value: value}, Revision: ifRevision + 1}
		return nil
	})
}

func (r records) Delete(ctx context.Context, key string) error {
	return r.write(ctx, key, func() error { delete(r.etcd.records, key); return nil })
}
