// Package supervisor feeds events to the lifecycle core and carries out its
// effects on the gate, the runner and the journal.
//
// Only an instance that is doing something is live. A sleeper is its catalog
// record and a few facts, with no goroutine, timer, socket or file.
package supervisor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/keys"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/route"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/timers"
)

// Workspace says how to run an instance's server.
type Workspace interface {
	Server(context.Context, catalog.Resolved) (runner.Spec, error)
}

// Config holds what a [Supervisor] works with.
type Config struct {
	Catalog   *catalog.Catalog
	Journal   *journal.Journal
	Runner    runner.Runner
	Workspace Workspace
	Timers    *timers.Service
	Keys      *keys.Keys
	Logs      *logs.Store
	Lobby     *gate.Lobby
	Site      route.Site
	Log       *slog.Logger
}

// Supervisor runs a node's instances.
type Supervisor struct {
	cfg         Config
	launches    sync.WaitGroup
	verdicts    verdicts
	adoptedJobs sync.Map // jobKey to *side, until its tick is delivered again

	// hurried ends when a shutdown has no more time for drains and grace periods.
	hurried context.Context
	hurry   context.CancelFunc

	settingAutosleep sync.Mutex // orders the writes of that setting

	mu           sync.RWMutex // guards the rest; taken after an instance's lock, never before
	live         map[name.ID]*instance
	resting      map[name.ID]lifecycle.Facts // of those that are not live
	autosleep    journal.Autosleep
	shuttingDown bool
}

// Changed makes the instances that a catalog change concerns act on it.
func (s *Supervisor) Changed(change catalog.Change) {
	for _, id := range change.Removed {
		if i := s.lookup(id); i != nil {
			i.reconfigure()
		}
	}
	for _, n := range change.Instances {
		s.refresh(n)
	}
	for _, app := range change.Apps {
		for _, i := range s.liveInstances() {
			if i.name.App() == app {
				i.reconfigure()
			}
		}
		s.startAlwaysOn(app)
	}
}

// refresh brings an instance into line with the catalog. A sleeper has nothing
// to do unless something of it runs unasked.
func (s *Supervisor) refresh(n name.Instance) {
	r, ok := s.cfg.Catalog.Resolve(n)
	if ok && (s.lookup(r.ID) != nil || s.unproven(r.ID) || runsUnasked(r.Release)) {
		i := s.pin(r)
		defer i.unpin()
		i.reconfigure()
	}
}

func (s *Supervisor) unproven(id name.ID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.resting[id].Unproven
}

// startAlwaysOn starts the instances of app that run unasked. It looks at them
// one by one only if the app has a release of that kind installed.
func (s *Supervisor) startAlwaysOn(app name.App) {
	for channel := range s.cfg.Catalog.Channels(app) {
		if runsUnasked(s.cfg.Catalog.Installed(app, channel)) {
			for _, i := range s.cfg.Catalog.Instances(app) {
				s.refresh(i.Name)
			}
			return
		}
	}
}

// runsUnasked reports whether a release never sleeps, or has a worker that always runs.
func runsUnasked(r *catalog.Release) bool {
	return r != nil && (r.Manifest.Sleep.Idle == manifest.Never ||
		slices.ContainsFunc(r.Manifest.Workers, func(w manifest.Worker) bool { return w.Always }))
}

// Autosleep returns the node's setting.
func (s *Supervisor) Autosleep() journal.Autosleep {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.autosleep
}

// SetAutosleep stores the node's setting and applies it.
func (s *Supervisor) SetAutosleep(ctx context.Context, a journal.Autosleep) error {
	s.settingAutosleep.Lock()
	defer s.settingAutosleep.Unlock()
	if err := s.cfg.Journal.SetAutosleep(ctx, a); err != nil {
		return err
	}
	s.mu.Lock()
	s.autosleep = a
	s.mu.Unlock()
	s.reconfigureAll()
	for _, app := range s.cfg.Catalog.Apps() {
		for _, i := range s.cfg.Catalog.Instances(app) {
			s.refresh(i.Name)
		}
	}
	return nil
}

// Shutdown drains and stops every launch. Once ctx ends it kills what is left.
func (s *Supervisor) Shutdown(ctx context.Context) {
	s.mu.Lock()
	s.shuttingDown = true
	s.mu.Unlock()
	s.reconfigureAll()

	stopHurrying := context.AfterFunc(ctx, func() {
		s.hurry()
		s.reconfigureAll()
	})
	defer stopHurrying()
	s.launches.Wait()
}

func (s *Supervisor) reconfigureAll() {
	for _, i := range s.liveInstances() {
		i.reconfigure()
	}
}

func (s *Supervisor) liveInstances() []*instance {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.live))
}

// lookup returns an instance if it is live, and nil otherwise.
func (s *Supervisor) lookup(id name.ID) *instance {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.live[id]
}

// Installed returns the version that an instance's next launch will run.
func Installed(r catalog.Resolved) lifecycle.Version {
	return lifecycle.Version{Release: r.Release.Number, Env: r.EnvVersion()}
}

// configFor returns what the catalog and the node ask of an instance.
func (s *Supervisor) configFor(r catalog.Resolved) lifecycle.Config {
	m := r.Release.Manifest
	s.mu.RLock()
	defer s.mu.RUnlock()
	c := lifecycle.Config{
		Version: Installed(r),
		Idle:    m.Sleep.Idle.Std(), NeverSleep: m.Sleep.Idle == manifest.Never,
		Settle: m.Deploy.Settle.Std(), Drain: m.Deploy.Drain.Std(),
		AutosleepOff: !s.autosleep.Sleep, AutowakeOff: !s.autosleep.Wake,
	}
	c.KeepsTime = m.Handshake != nil || m.Sleep.NextDue != ""
	c.MustProve = c.KeepsTime || !m.Sleep.IdleCommand.IsZero()
	for _, w := range m.Workers {
		c.Workers = append(c.Workers, lifecycle.Worker{Name: w.Name, Always: w.Always})
	}
	switch {
	case s.shuttingDown:
		c.Halt = lifecycle.ByShutdown
	case r.Stopped:
		c.Halt = lifecycle.ByStop
	}
	if s.hurried.Err() != nil {
		c.Drain = 0
	}
	return c
}
