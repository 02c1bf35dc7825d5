package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// fan is how many deltas of one level are merged into a delta of the next level. With one state a
// second, the levels span a second, half a minute, a quarter of an hour and 7.5 hours.
const fan = 30

// levels gives, for each level, how many states it spans and how many of the newest are kept.
var levels = []struct{ states, kept int }{{1, 300}, {fan, 120}, {fan * fan, 96}, {fan * fan * fan, 30}}

// Compact merges deltas so that a restore reads few of them, and deletes the deltas that no kept state needs.
// It reads only the bucket. After an error the stream is still intact, and Compact may be called again.
func (l *Log) Compact(ctx context.Context) error {
	l.mu.Lock()
	last := l.last
	l.mu.Unlock()
	if l.merged+fan > last {
		return nil
	}
	for l.merged+fan <= last {
		if err := l.mergeUpTo(ctx, l.merged+fan); err != nil {
			return fmt.Errorf("merge a stream's deltas: %w", err)
		}
		l.merged += fan
	}
	if err := l.thin(ctx); err != nil {
		return fmt.Errorf("delete old deltas from %s: %w", l.bucket, err)
	}
	return nil
}

// mergeUpTo writes a delta for each level that ends at a state.
func (l *Log) mergeUpTo(ctx context.Context, to int) error {
	for n, level := range levels[1:] {
		from := to - level.states
		if n+2 == len(levels) { // The top level starts from the base, so that no chain grows for ever.
			from = 0
		}
		if to%level.states != 0 {
			break
		}
		if err := l.merge(ctx, from, to); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) spans() []span {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.deltas))
}

// merge writes a single delta that replaces the chain of deltas between two states.
func (l *Log) merge(ctx context.Context, from, to int) error {
	spans, err := chain(l.spans(), from, to)
	if err != nil || len(spans) == 1 {
		return err
	}
	t, err := l.sumUp(ctx, l.stream, spans)
	if err != nil {
		return err
	}
	draft := l.NewDraft(ctx, func(error) bool { return false })
	defer draft.Close()
	if err := draft.copyPatches(ctx, t); err != nil {
		return err
	}
	return draft.commit(ctx, slices.Collect(maps.Values(t.changes)), span{from: from, to: to, at: spans[len(spans)-1].at})
}

// needless returns the spans that no kept state needs, given that compaction has reached the state merged.
func needless(spans []span, merged int) []span {
	longest := make(map[int]span)
	for _, sp := range spans {
		if other, has := longest[sp.to]; !has || sp.from < other.from {
			longest[sp.to] = sp
		}
	}
	needed := make(map[span]bool)
	keep := func(sp span) {
		for has := true; has && !needed[sp]; sp, has = longest[sp.from] {
			needed[sp] = true
		}
	}
	for _, sp := range spans {
		// A recent delta stays even if a merged delta replaces it, because a restore may be reading it.
		if sp.to > merged-levels[0].kept {
			keep(sp)
		}
		for _, level := range levels {
			if sp.to%level.states == 0 && sp.to > merged-level.kept*level.states {
				keep(longest[sp.to])
			}
		}
	}
	// Durable responses can make many states a second, which would otherwise shorten the history to hours.
	for _, sp := range firstOfEachPeriod(spans) {
		keep(sp)
	}
	return slices.DeleteFunc(spans, func(sp span) bool { return needed[sp] })
}

// firstOfEachPeriod returns the first top-level span of each period in the time that the top level is meant to cover.
func firstOfEachPeriod(spans []span) map[int64]span {
	top := levels[len(levels)-1]
	period := int64(time.Duration(top.states) * time.Second)
	var newest int64
	for _, sp := range spans {
		newest = max(newest, sp.at)
	}
	firsts := make(map[int64]span)
	for _, sp := range spans {
		first, has := firsts[sp.at/period]
		if sp.from == 0 && sp.to%top.states == 0 && newest-sp.at < int64(top.kept)*period && (!has || sp.to < first.to) {
			firsts[sp.at/period] = sp
		}
	}
	return firsts
}

// thin deletes the deltas that no kept state needs. A delta goes only after those that build on it, so that every
// state that is still listed can be restored. The further behind compaction is, the more can go at once.
func (l *Log) thin(ctx context.Context) error {
	for old := needless(l.spans(), l.merged); len(old) > 0; {
		builtOn := make(map[int]bool)
		for _, sp := range old {
			builtOn[sp.from] = true
		}
		free := slices.DeleteFunc(slices.Clone(old), func(sp span) bool { return builtOn[sp.to] })
		if err := wait.ForEach(ctx, transfers, free, l.deleteDelta); err != nil {
			return err
		}
		old = slices.DeleteFunc(old, func(sp span) bool { return !builtOn[sp.to] })
	}
	return nil
}

func (l *Log) deleteDelta(ctx context.Context, sp span) error {
	if err := l.bucket.Delete(ctx, l.prefix+sp.key(l.stream)); err != nil {
		return err
	}
	l.mu.Lock()
	packs := l.deltas[sp]
	delete(l.deltas, sp)
	l.garbage = l.garbage || sp.namesChunks
	l.mu.Unlock()
	return wait.ForEach(ctx, transfers, packs, func(ctx context.Context, id name.ID) error {
		return l.bucket.Delete(ctx, l.prefix+packKey(l.stream, id))
	})
}
