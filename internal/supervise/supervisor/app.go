package supervisor

import (
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// app is what an app's instances share. Its lock is held for the whole of each
// of their steps, so that their changes reach the journal in the order made.
type app struct {
	sup  *Supervisor
	name name.App

	timetable string // what its timers were last declared from; guarded by sup.declaring

	mu        sync.Mutex // guards the rest
	edition   uint64     // of the catalog, that book and plans reflect
	plans     map[name.Release]*lifecycle.Plan
	book      rollout.AppState
	journaled uint64 // the book's Seq when the journal last took it
	cohort    rollout.Queue
	marked    map[name.Instance]bool // those with a marker, which must see each rollback
	atRisk    map[name.Instance]bool // those of them that are not down
	notes     []Note
	chores    chores
}

// chores is what a step leaves for later, as it needs other instances' locks.
type chores struct {
	due    bool
	halted bool            // the book has a new record
	retime []name.Instance // they are to run another release than before
}

func (s *Supervisor) app(n name.App) *app {
	s.mu.RLock()
	a := s.apps[n]
	s.mu.RUnlock()
	if a != nil {
		return a
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apps[n] == nil {
		// Neither of these can be the real one, so the first look finds a change.
		s.apps[n] = &app{
			sup: s, name: n, timetable: "unknown", edition: ^uint64(0),
			marked: make(map[name.Instance]bool), atRisk: make(map[name.Instance]bool),
		}
	}
	return s.apps[n]
}

// view returns the book and the plans, no older than any earlier read of the catalog.
func (a *app) view() (rollout.AppState, map[name.Release]*lifecycle.Plan) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edition, changed := a.sup.cfg.Catalog.GenerationAfter(a.name, a.edition)
	if !changed {
		return a.book, a.plans
	}
	a.edition, a.plans = edition.Number, make(map[name.Release]*lifecycle.Plan, len(edition.Releases))
	for number, release := range edition.Releases {
		a.plans[number] = planOf(release)
	}
	a.book.Follow(edition.Channels, func(r name.Release) bool { return edition.Releases[r] != nil })
	if a.book.Seq != a.journaled {
		_ = a.append(journal.Entry{}) // If this fails, the book goes with the next entry.
	}
	return a.book, a.plans
}

// append adds the book to an entry unless the journal has it, so that no fact
// can be durable without the records made before it. The caller holds a.mu.
func (a *app) append(entry journal.Entry) error {
	if a.book.Seq != a.journaled {
		entry.AppRollout = &journal.AppRollout{App: a.name, AppRollout: a.book}
	}
	err := a.sup.cfg.Journal.Append(entry)
	if err == nil {
		a.journaled = a.book.Seq
	}
	return err
}

// stepped takes note of an instance's step. The caller holds a.mu.
func (a *app) stepped(i *instance, before lifecycle.State, bookBefore rollout.AppState) {
	now := i.state
	if now.Facts.Marker != nil && now.Config.StopFor != lifecycle.ByRemoval {
		a.marked[i.name] = true
	} else if before.Facts.Marker != nil {
		delete(a.marked, i.name)
	}
	if now.Facts.Failure != before.Facts.Failure {
		a.noteFailure(i.resolved, now)
	}
	due := a.cohort.Update(i.id, now.Claim())
	if a.book.Seq != bookBefore.Seq && !slices.Equal(epochs(a.book), epochs(bookBefore)) {
		due, a.chores.halted = true, true
	}
	// An instance that has just become live had no target, which is no change unless it brings a retry.
	known := before.Config.Plans != nil || now.Facts.Retried != before.Facts.Retried
	if len(a.book.Records) > 0 && known && now.Target.Release != before.Target.Release {
		due, a.chores.retime = true, append(a.chores.retime, i.name)
	}
	if due && !a.chores.due {
		a.chores.due = true
		a.sup.cfg.After(0, a.doChores)
	}
}

func (a *app) claim(id name.ID, claim rollout.Claim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cohort.Update(id, claim)
}

func epochs(book rollout.AppState) (all []uint64) {
	for _, r := range book.Records {
		all = append(all, r.Epoch)
	}
	return all
}

func (a *app) doChores() {
	a.mu.Lock()
	todo := a.chores
	a.chores = chores{}
	a.mu.Unlock()

	a.sup.declare(todo.retime)
	for _, n := range todo.retime {
		a.sup.refresh(n)
	}
	if todo.halted {
		a.declare()
		a.refresh()
	}
	a.giveTurns()
}

// giveTurns lets those that wait for a turn look again, for as long as they get one.
func (a *app) giveTurns() {
	for asked := []name.ID(nil); ; {
		a.mu.Lock()
		heads := a.cohort.Heads()
		a.mu.Unlock()
		if slices.Equal(heads, asked) {
			return
		}
		for _, id := range heads {
			a.sup.Rearmed(id)
		}
		asked = heads
	}
}

func (a *app) markedInstances() []name.Instance {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.marked))
}
