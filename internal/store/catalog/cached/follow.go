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
	"sync"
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
	"and start them with an empty prefix in --catalog, first the signing node with the highest revision in `torpor node ls`"

var errForked = fmt.Errorf("the cluster's store has gone back in time, and been changed since: %w", catalog.ErrDiverged)

// follower is the state of one call of Watch. It is the copy's only writer, so
// an old read can never overwrite a newer one.
type follower struct {
	*Store
	at      catalog.Revision // the copy's revision
	ours    *statement       // the copy's; nil if the copy is not signed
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
	ctx, cancel := context.WithCancel(ctx)
	var repairer sync.WaitGroup
	defer repairer.Wait()
	defer cancel()
	repairer.Go(func() { s.repairWhenDue(ctx) })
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

func (f *follower) follow(ctx context.Context) (err error) {
	if f.ours, err = signatureIn(ctx, f.copy); err != nil {
		return err
	}
	err = f.origin.Confirm(ctx, f.at, f.copy.Get)
	if err != nil && !f.mustCompare(err) {
		return err
	}
	// Only a full comparison can show that such trouble is over.
	if now, _ := f.current(); err != nil || errors.Is(now.trouble, catalog.ErrDiverged) || errors.Is(now.trouble, ErrTampered) {
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
	f.found()
	for {
		err := f.origin.Watch(ctx, f.at, func(changes []catalog.Entry, revision catalog.Revision) error {
			return f.advance(ctx, changes, revision)
		})
		if f.refusal != nil || !f.mustCompare(err) {
			return err
		}
		if err := f.catchUp(ctx); err != nil {
			return err
		}
	}
}

// mustCompare reports whether an error calls for a comparison with the whole origin. Anyone can write a commit
// that does not fit the history, so for a signed copy only that comparison shows whether the origin has diverged.
func (f *follower) mustCompare(err error) bool {
	return errors.Is(err, catalog.ErrCompacted) || errors.Is(err, ErrTampered) || f.ours != nil && errors.Is(err, catalog.ErrDiverged)
}

// catchUp lists the origin, and applies the differences to the copy.
func (f *follower) catchUp(ctx context.Context) error {
	changes, revision, err := f.differences(ctx)
	switch {
	case err != nil:
		return err
	case revision < f.at, f.ours == nil && len(changes) > 0 && changes[0].Revision <= f.at:
		// With a shared history, the copy would already have that change.
		return errForked
	case revision > f.at:
		return f.advance(ctx, changes, revision)
	}
	accepted, err := f.verify(ctx, changes, revision)
	if len(accepted) > 0 { // With a shared history, a later catalog would have a later revision.
		return errForked
	}
	return err
}

// differences returns, oldest first, the changes that would make the copy the same as the origin, and the origin's revision.
func (s *Store) differences(ctx context.Context) ([]catalog.Entry, catalog.Revision, error) {
	ours, err := signatureIn(ctx, s.copy)
	if err != nil {
		return nil, 0, err
	}
	theirs := make(map[string]catalog.Entry)
	revision, err := s.origin.List(ctx, func(e catalog.Entry) error { theirs[e.Key] = e; return nil })
	if err != nil {
		return nil, 0, err
	}
	var deletions []catalog.Entry
	_, err = s.copy.List(ctx, func(own catalog.Entry) error {
		if e, kept := theirs[own.Key]; !kept {
			deletions = append(deletions, catalog.Entry{Write: catalog.Write{Key: own.Key}, Revision: revision})
		} else if (ours != nil || e.Revision == own.Revision) && bytes.Equal(e.Value, own.Value) {
			delete(theirs, own.Key)
		}
		return nil
	})
	changes := slices.AppendSeq(deletions, maps.Values(theirs))
	slices.SortFunc(changes, func(a, b catalog.Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return changes, revision, err
}

// advance writes the changes that it can verify to the copy, and then delivers them. In that
// order, a restart never loses a change that the node has acted on.
func (f *follower) advance(ctx context.Context, offered []catalog.Entry, revision catalog.Revision) error {
	changes, err := f.verify(ctx, offered, revision)
	if err != nil {
		return err
	}
	if err := f.copy.Advance(ctx, f.at, revision, changes); err != nil {
		return fault.Unavailable.Errorf("write this node's copy of the catalog: %w", err)
	}
	for _, e := range changes {
		switch e.Key {
		case catalog.SignatureKey:
			f.ours = parseStatement(e.Value)
		case catalog.HandoverKey:
			f.signer.Adopt(e.Value)
		}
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
