package supervisor

import (
	"cmp"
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

func (s Scope) isChannel() bool { return s.Channel != "" && s.Instance == "" }

// Progress is how far the instances of a scope have come with a change.
type Progress struct {
	Running int       // Running counts the instances that are awake or waking.
	Pending []Pending // sorted by name
	Notes   []Note    // since the change, oldest first
	Trying  int       // Trying counts the instances that have a first run open.

	// The fields below are set only for a scope that is a whole channel, and are about that channel's release.
	Instances int    // Instances counts the channel's followers.
	Done      int    // Done counts the instances on which the release has settled.
	Asleep    int    // Asleep counts the instances that have yet to run the release, and will when they next wake.
	Unwoken   int    // Unwoken counts the instances that an eager deploy has yet to wake. They are not in Pending.
	Failed    []Note // Failed has a note for each instance on which the release has failed since the change, by name.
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
	Failure  *rollout.Failure  // In Progress.Notes, Failure is a failed start that was not a first run, and so has halted nothing.
	about    *catalog.Instance // about is the instance's catalog entry at that time.
}

// Progress reports how far a change has come. Only live instances are pending,
// since a sleeping instance takes a change when it next wakes. A change of a channel does not concern its pinned instances.
func (s *Supervisor) Progress(scope Scope) (p Progress) {
	pending := make(map[name.ID]bool)
	for _, i := range s.liveInstances(scope.App) {
		if r, ok := s.cfg.Catalog.Resolve(i.name); !ok || !scope.Has(r.Instance) {
			continue
		}
		o := i.observe()
		if scope.isChannel() && o.State.Rollout(o.Input).Pin().IsApart() {
			continue
		}
		if o.State.Active() {
			p.Running++
		}
		if o.State.Facts.FirstRun != nil {
			p.Trying++
		}
		if doing := o.State.Pending(o.Input); doing != "" {
			pending[i.id] = true
			p.Pending = append(p.Pending, Pending{Instance: i.name, Doing: doing, Queued: o.State.Claim().Awaiting != rollout.Round{}})
		}
	}
	// Read the failures and the notes last, because an instance may have stopped being pending by failing.
	if scope.isChannel() {
		s.countFollowers(scope, pending, &p)
	}
	a := s.app(scope.App)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, failed := range a.recounting {
		if scope.Has(failed) && !pending[failed.ID] {
			p.Pending = append(p.Pending, Pending{Instance: failed.Name, Doing: "counting the failures on other nodes"})
		}
	}
	slices.SortStableFunc(p.Pending, func(a, b Pending) int { return cmp.Compare(a.Instance, b.Instance) })
	p.Notes = slices.DeleteFunc(slices.Clone(a.notes), func(n Note) bool { return !scope.Has(n.about) || !n.At.After(scope.Since) })
	return p
}

// countFollowers adds to p where each of a channel's followers stands with the channel's release.
func (s *Supervisor) countFollowers(scope Scope, pending map[name.ID]bool, p *Progress) {
	a := s.app(scope.App)
	rolloutState, _ := a.current()
	pointer := rolloutState.Pointers[scope.Channel]
	// In the usual rollout a sleeping instance's facts tell all, which saves observing each of very many.
	isPlain := pointer.EagerAt == 0 && len(rolloutState.Halts) == 0 && len(a.pinnedInstances()) == 0
	for _, i := range s.cfg.Catalog.Instances(scope.App) {
		if !scope.Has(i) {
			continue
		}
		p.Instances++
		switch live, facts := s.find(i.ID); {
		case facts.Good.Release == pointer.Release:
			p.Done++
		case live == nil && isPlain && facts.Marker == nil && facts.Failure == nil:
			p.Asleep++
		default:
			if r, ok := s.cfg.Catalog.Resolve(i.Name); ok {
				p.count(s.Observe(r), scope.Since, pending[i.ID])
			}
		}
	}
	slices.SortFunc(p.Failed, func(a, b Note) int { return cmp.Compare(a.Instance, b.Instance) })
}

func (p *Progress) count(o Observation, since time.Time, isPending bool) {
	state := o.State
	switch release, f := state.Config.Offer.Pointer.Release, state.Facts.Failure; {
	case state.Facts.Good.Release == release:
		p.Done++
	case f != nil && f.Version.Release == release && f.At.After(since):
		p.Failed = append(p.Failed, Note{At: f.At, Instance: state.Config.Instance, Failure: f})
	case isPending || state.Target.Release != release:
	case state.OwesEagerRun(o.Input.AppRollout):
		p.Unwoken++
	default:
		p.Asleep++
	}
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
	if f := state.Facts.Failure; f != nil && !f.FirstRun && !f.WasReady && f.Version == state.Offered() {
		a.note(r, Note{Failure: f})
	}
}

func (a *app) warn(r catalog.Resolved, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.note(r, Note{Warning: text})
}
