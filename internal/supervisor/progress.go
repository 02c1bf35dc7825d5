package supervisor

import (
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
)

// Scope selects the instances that a change concerns.
type Scope struct {
	App      name.App
	Channel  name.Channel  // empty for any
	Instance name.Instance // empty for any
	Since    time.Time     // when the change was made
}

func (s Scope) has(n name.Instance, channel name.Channel) bool {
	return n.App() == s.App && (s.Channel == "" || s.Channel == channel) && (s.Instance == "" || s.Instance == n)
}

// Progress is how far the instances of a scope have come with a change.
type Progress struct {
	Running int // those that are up or on their way up
	Pending map[name.Instance]lifecycle.State
	// Failed, unless empty, is an instance on which the change has failed.
	Failed  name.Instance
	Failure *lifecycle.Failure
	Warning string
	Settled name.Release // the latest to have settled on the channel
}

// Progress looks at live instances only: a sleeper takes a change when it wakes.
func (s *Supervisor) Progress(scope Scope) Progress {
	p := Progress{Pending: make(map[name.Instance]lifecycle.State)}
	for _, i := range s.liveInstances() {
		i.mu.Lock()
		state, channel := i.state, i.resolved.Channel
		i.mu.Unlock()
		if !scope.has(i.name, channel) {
			continue
		}
		if state.Active() {
			p.Running++
		}
		if state.Pending() {
			p.Pending[i.name] = state
		}
	}
	// Read last: an instance that has just stopped pending may have failed.
	s.verdicts.report(scope, &p)
	return p
}

// verdicts remembers the latest outcomes on each channel. They can
// outlast the liveness of the instance that met them.
type verdicts struct {
	mu     sync.Mutex
	latest map[channelKey]verdict
}

type channelKey struct {
	app     name.App
	channel name.Channel
}

type verdict struct {
	failed   name.Instance
	failure  *lifecycle.Failure
	warned   name.Instance
	warning  string
	warnedAt time.Time
	settled  name.Release
}

func (v *verdicts) update(r catalog.Resolved, change func(*verdict)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.latest == nil {
		v.latest = make(map[channelKey]verdict)
	}
	key := channelKey{app: r.Name.App(), channel: r.Channel}
	entry := v.latest[key]
	change(&entry)
	v.latest[key] = entry
}

// note notes what facts say for or against what is installed. A crash after
// settling says nothing.
func (v *verdicts) note(r catalog.Resolved, facts lifecycle.Facts) {
	f, installed := facts.Failure, Installed(r)
	if facts.Good == installed.Release {
		v.update(r, func(entry *verdict) { entry.settled = facts.Good })
	}
	if f == nil || f.Version != installed || f.WasReady && facts.Good == installed.Release {
		return
	}
	v.update(r, func(entry *verdict) {
		if entry.failure == nil || f.At.After(entry.failure.At) {
			entry.failed, entry.failure = r.Name, f
		}
	})
}

func (v *verdicts) noteWarning(r catalog.Resolved, text string) {
	v.update(r, func(entry *verdict) { entry.warned, entry.warning, entry.warnedAt = r.Name, text, time.Now() })
}

func (v *verdicts) report(scope Scope, p *Progress) {
	v.mu.Lock()
	defer v.mu.Unlock()
	p.Settled = v.latest[channelKey{app: scope.App, channel: scope.Channel}].settled
	for key, entry := range v.latest {
		if entry.failure != nil && scope.has(entry.failed, key.channel) && entry.failure.At.After(scope.Since) {
			p.Failed, p.Failure = entry.failed, entry.failure
		}
		if scope.has(entry.warned, key.channel) && entry.warnedAt.After(scope.Since) {
			p.Warning = entry.warning
		}
	}
}
