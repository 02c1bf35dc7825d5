package cached

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// The pause between attempts to follow the origin doubles from minPause to maxPause.
const (
	minPause = 25 * time.Millisecond
	maxPause = time.Second
)

const divergedRemedy = "point --catalog at the right etcd. If that is lost, stop every node, delete private/cluster.json in each one's state, " +
	"and start them with an empty prefix in --catalog, first the one with the highest revision in `torpor node ls`"

var errForked = fmt.Errorf("the cluster's store has gone back in time, and been changed since: %w", catalog.ErrDiverged)

// follower is the state of one call of Watch. It is the copy's only writer, so
// an old read can never overwrite a newer one.
type follower struct {
	*Store
	at      catalog.Revision // the copy's revision
	deliver func([]catalog.Entry, catalog.Revision) error
	refusal error // the error that deliver returned
}

// Watch implements [catalog.Store]. after must be the revision that List returned.
// Watch retries after every failure of the origin or the copy.
func (s *Store) Watch(ctx context.Context, after catalog.Revision, fn func([]catalog.Entry, catalog.Revision) error) error {
	f := follower{Store: s, at: after, deliver: fn}
	s.update(func(st *status) { st.delivered = after })
	defer s.update(func(st *status) {
		st.following, st.trouble = false, fault.Unavailable.Errorf("this process no longer follows the cluster's catalog")
	})
	for pause := minPause; ; pause = backoff.Next(pause, minPause, maxPause) {
		began := time.Now()
		err := f.follow(ctx)
		if end := cmp.Or(f.refusal, context.Cause(ctx)); end != nil {
			return end
		}
		s.lost(err)
		if time.Since(began) > maxPause {
			pause = minPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func (f *follower) follow(ctx context.Context) error {
	if err := f.origin.Confirm(ctx, f.at, f.copy.Get); err != nil {
		return err
	}
	// Only a full comparison can show that the divergence is over.
	if now, _ := f.current(); errors.Is(now.trouble, catalog.ErrDiverged) {
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
	f.found()
	for {
		err := f.origin.Watch(ctx, f.at, func(changes []catalog.Entry, revision catalog.Revision) error {
			return f.advance(ctx, changes, revision)
		})
		if f.refusal != nil || !errors.Is(err, catalog.ErrCompacted) {
			return err
		}
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
}

// catchUp lists the origin, and applies the differences to the copy.
func (f *follower) catchUp(ctx context.Context) error {
	theirs := make(map[string]catalog.Entry)
	revision, err := f.origin.List(ctx, func(e catalog.Entry) error { theirs[e.Key] = e; return nil })
	if err != nil {
		return err
	}
	var deletions []catalog.Entry
	_, err = f.copy.List(ctx, func(ours catalog.Entry) error {
		if e, kept := theirs[ours.Key]; !kept {
			deletions = append(deletions, catalog.Entry{Write: catalog.Write{Key: ours.Key}, Revision: revision})
		} else if e.Revision == ours.Revision && bytes.Equal(e.Value, ours.Value) {
			delete(theirs, ours.Key)
		}
		return nil
	})
	if err != nil {
		return err
	}
	changes := slices.AppendSeq(deletions, maps.Values(theirs))
	slices.SortFunc(changes, func(a, b catalog.Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	switch {
	case revision < f.at, len(changes) > 0 && changes[0].Revision <= f.at:
		// With a shared history, the copy would already have that change.
		return errForked
	case revision == f.at:
		return nil
	}
	return f.advance(ctx, changes, revision)
}

// advance writes changes to the copy, and then delivers them. In that order, a
// restart never loses a change that the node has acted on.
func (f *follower) advance(ctx context.Context, changes []catalog.Entry, revision catalog.Revision) error {
	if err := f.copy.Advance(ctx, f.at, revision, changes); err != nil {
		return fault.Unavailable.Errorf("write this node's copy of the catalog: %w", err)
	}
	f.at, f.refusal = revision, f.deliver(changes, revision)
	if f.refusal == nil {
		f.update(func(st *status) { st.delivered = revision })
	}
	return f.refusal
}

func (s *Store) found() {
	if before := s.update(func(st *status) { st.following, st.trouble = true, nil }); before.trouble != nil {
		s.log.Info("the node follows the cluster's catalog again")
	}
}

// lost records why the node is not following, and logs the reason if the condition is new.
func (s *Store) lost(why error) {
	diverged := errors.Is(why, catalog.ErrDiverged)
	if diverged {
		why = fault.Unavailable.Errorf("%w: %s", why, divergedRemedy)
	}
	switch before := s.update(func(st *status) { st.following, st.trouble = false, why }); {
	case diverged && !errors.Is(before.trouble, catalog.ErrDiverged):
		s.log.Error("the cluster's catalog is refused; the node serves from its copy, and takes no changes", "error", why)
	case before.trouble == nil:
		s.log.Warn("the cluster's catalog is out of reach; the node serves from its copy, and takes no changes", "error", why)
	}
}
