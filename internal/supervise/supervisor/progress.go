package supervisor

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// maxNotes is how many of an app's warnings and failed starts are remembered.
const maxNotes = 32

// Scope selects the instances that a change concerns.
type Scope struct {
	App      name.App
	Channel  name.Channel  // empty for any
	Instance name.Instance // empty for any
	Previews bool          // Previews limits the scope to previews.
	Since    time.Time     // Since is when the change was made.
}

// Has reports whether the scope includes an instance of the scope's app.
func (s Scope) Has(i *catalog.Instance) bool {
	return (s.Channel == "" || s.Channel == i.Channel) && (s.Instance == "" || s.Instance == i.Name) && (!s.Previews || i.IsPreview())
}

// Progress is how far the instances of a scope have come with a change.
type Progress struct {
	Running int       // Running counts the instances that are awake or waking.
	Pending []Pending // sorted by name
	Notes   []Note    // since the change, oldest first
}

// Pending is an instance that has not finished with a change.
type Pending struct {
	Instance name.Instance
	Doing    string
	Queued   bool // Queued means that the instance waits for a slot in the rollout.
}

// Note is a warning or a failure that the user who is watching a deploy should
// see, even if the instance is asleep again by then.
type Note struct {
	At       time.Time
	Instance name.Instance
	Warning  string
	Failure  *rollout.Failure  // Failure is a failed start that was not a first run, and so has halted nothing.
	about    *catalog.Instance // about is the instance's catalog entry at that time.
}

// Progress reports how far a change has come. It looks only at live instances,
// since a sleeping instance takes a change when it next wakes.
func (s *Supervisor) Progress(scope Scope) (p Progress) {
	for _, i := range s.liveInstances(scope.App) {
		if r, ok := s.cfg.Catalog.Resolve(i.name); !ok || !scope.Has(r.Instance) {
			continue
		}
		o := i.observe()
		if o.State.Active() {
			p.Running++
		}
		if doing := o.State.Pending(o.Input); doing != "" {
			p.Pending = append(p.Pending, Pending{Instance: i.name, Doing: doing, Queued: o.State.Claim().Awaiting != rollout.Round{}})
		}
	}
	// Read the notes last, because an instance may have stopped being pending by failing.
	a := s.app(scope.App)
	a.mu.Lock()
	defer a.mu.Unlock()
	p.Notes = slices.DeleteFunc(slices.Clone(a.notes), func(n Note) bool { return !scope.Has(n.about) || !n.At.After(scope.Since) })
	return p
}

// note adds a note about an instance, dropping the oldest if there are too many. The caller holds a.mu.
func (a *app) note(r catalog.Resolved, n Note) {
	n.At = time.Now()
	n.Instance = r.Name
	n.about = r.Instance
	a.notes = append(a.notes[max(0, len(a.notes)+1-maxNotes):], n)
}

// noteFailure adds a note if the installed version failed to start. A crash after readiness
// says nothing about a change, and is left out. The caller holds a.mu.
func (a *app) noteFailure(r catalog.Resolved, state lifecycle.State) {
	if f := state.Facts.Failure; f != nil && !f.FirstRun && !f.WasReady && f.Version == state.Config.Offer.Version {
		a.note(r, Note{Failure: f})
	}
}

func (a *app) warn(r catalog.Resolved, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.note(r, Note{Warning: text})
}
