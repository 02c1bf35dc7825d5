package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// span says which two states of a stream a delta goes between. State zero is the stream's base. The
// whole span is encoded in the delta's key, so a listing serves as the stream's index.
type span struct {
	from, to    int
	at          int64 // in Unix nanoseconds; the state has no later write
	namesChunks bool  // so that a sweep reads only the deltas that matter to it
}

const spanFormat = "%010d-%d-%d-%t"

func (sp span) name() string { return fmt.Sprintf(spanFormat, sp.to, sp.from, sp.at, sp.namesChunks) }

func (sp span) key(s Stream) string { return s.prefix() + "deltas/" + sp.name() }

// spansOf lists a stream's deltas. A stream of format 1 has none.
func (r location) spansOf(ctx context.Context, s Stream) (spans []span, _ error) {
	if !s.Deltas {
		return nil, nil
	}
	err := r.bucket.List(ctx, r.prefix+s.prefix()+"deltas/", func(o bucket.Object) error {
		var sp span
		_, err := fmt.Sscanf(path.Base(o.Key), spanFormat, &sp.to, &sp.from, &sp.at, &sp.namesChunks)
		if err == nil && 0 <= sp.from && sp.from < sp.to {
			spans = append(spans, sp)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.bucket, err)
	}
	return spans, nil
}

var errGap = errors.New("a delta is missing")

// chain returns the fewest spans that lead from one state to another, in the order to apply them.
func chain(spans []span, from, to int) ([]span, error) {
	longest := make(map[int]span)
	for _, sp := range spans {
		if other, has := longest[sp.to]; sp.from >= from && (!has || sp.from < other.from) {
			longest[sp.to] = sp
		}
	}
	var found []span
	for to > from {
		sp, has := longest[to]
		if !has {
			return nil, errGap
		}
		found, to = append(found, sp), sp.from
	}
	slices.Reverse(found)
	return found, nil
}

// chainAt returns the spans that lead to a stream's last state at or before a time. A zero time means
// the last state of all. It returns no spans if the stream has no state that early.
func (r location) chainAt(ctx context.Context, s Stream, at time.Time) ([]span, error) {
	// A listing that races with a write can include a delta and miss the delta before it.
	const tries = 2
	for range tries {
		spans, err := r.spansOf(ctx, s)
		early := slices.DeleteFunc(spans, func(sp span) bool { return !at.IsZero() && time.Unix(0, sp.at).After(at) })
		if err != nil || len(early) == 0 {
			return nil, err
		}
		last := slices.MaxFunc(early, func(a, b span) int { return cmp.Compare(a.to, b.to) })
		if found, err := chain(early, 0, last.to); err == nil {
			return found, nil
		}
	}
	return nil, r.damaged(s.prefix(), errGap)
}
