package supervisor

import (
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

// HandoffState is what a supervisor passes to its successor in an upgrade, while the apps keep running.
type HandoffState struct {
	Instances map[name.ID]lifecycle.HandoffState `json:"bequests"` // Instances has the state of each live instance.
	// InFlight counts, by server launch, the requests that the old process is still serving.
	InFlight map[name.ID]int `json:"in_flight"`
}

// HandOver ends the supervisor's work and leaves every launch running. Requests in flight go on, and open
// streams get their instance's drain time. Waiting requests, and all later ones, are refused with
// [gate.HandedOver].
func (s *Supervisor) HandOver() HandoffState {
	s.handedOver.Store(true)
	handoff := HandoffState{Instances: make(map[name.ID]lifecycle.HandoffState)}
	var frozen []name.ID
	for _, i := range s.liveInstances("") {
		i.mu.Lock()
		i.step(lifecycle.Look{})
		handoff.Instances[i.id] = i.state.HandoffState()
		for _, l := range i.state.Servers() {
			upstream, drain := i.launches[l.ID].server.Upstream(), i.state.DrainTime()
			if l.Stage == lifecycle.Napping { // Its streams are quiet, and would keep the successor from leaving it frozen.
				frozen, drain = append(frozen, l.ID), 0
			}
			s.cfg.After(drain, func() { i.gate.EndStreams(upstream) })
		}
		i.mu.Unlock()
	}
	handoff.InFlight = s.InFlight()
	for _, id := range frozen {
		delete(handoff.InFlight, id)
	}
	return handoff
}

// HandedOver reports whether [Supervisor.HandOver] has been called.
func (s *Supervisor) HandedOver() bool { return s.handedOver.Load() }

// eachServer calls do for every server launch, with no lock held.
func (s *Supervisor) eachServer(do func(name.ID, *gate.Gate[*proxy.Upstream], *proxy.Upstream)) {
	for _, i := range s.liveInstances("") {
		i.mu.Lock()
		upstreams := make(map[name.ID]*proxy.Upstream)
		for _, l := range i.state.Servers() {
			upstreams[l.ID] = i.launches[l.ID].server.Upstream()
		}
		i.mu.Unlock()
		for id, upstream := range upstreams {
			do(id, i.gate, upstream)
		}
	}
}

// InFlight counts the requests in flight by server launch. Servers with none are left out.
func (s *Supervisor) InFlight() map[name.ID]int {
	counts := make(map[name.ID]int)
	s.eachServer(func(id name.ID, g *gate.Gate[*proxy.Upstream], upstream *proxy.Upstream) {
		if count := g.Count(upstream); count > 0 {
			counts[id] = count
		}
	})
	return counts
}

// EndStreams ends the open streams to a server that the successor is about to stop.
func (s *Supervisor) EndStreams(server name.ID) {
	s.eachServer(func(id name.ID, g *gate.Gate[*proxy.Upstream], upstream *proxy.Upstream) {
		if id == server {
			g.EndStreams(upstream)
		}
	})
}

// ServerAt returns the server launch that an upstream leads to, or zero if that launch is gone.
func (s *Supervisor) ServerAt(n name.Instance, upstream *proxy.Upstream) (server name.ID) {
	s.withServers(n, func(i *instance, id name.ID) {
		if i.launches[id].server.Upstream() == upstream {
			server = id
		}
	})
	return server
}

// Rejoin returns a pass for a dependent's connection that the predecessor has passed on, or nil
// if the server is gone. It wakes nothing, so a hibernator stays as it is.
func (s *Supervisor) Rejoin(n name.Instance, server name.ID) (pass *gate.Pass[*proxy.Upstream]) {
	s.withServers(n, func(i *instance, id name.ID) {
		if id == server {
			pass = i.gate.CarryKept(i.launches[id].server.Upstream())
		}
	})
	return pass
}

// withServers calls do for each of an instance's server launches, with the instance's lock held.
func (s *Supervisor) withServers(n name.Instance, do func(*instance, name.ID)) {
	r, ok := s.cfg.Catalog.Resolve(n)
	if !ok {
		return
	}
	if i := s.lookup(r.ID); i != nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		for _, l := range i.state.Servers() {
			do(i, l.ID)
		}
	}
}

// handoff returns the state that the predecessor passed on for an instance, or nil.
func (s *Supervisor) handoff(id name.ID) *lifecycle.HandoffState {
	if b, ok := s.cfg.Inherited.Instances[id]; ok {
		return &b
	}
	return nil
}

// carry counts the predecessor's requests to a server as in flight at this
// gate, so that the server is not stopped under them.
func (i *instance) carry(server name.ID, upstream *proxy.Upstream) {
	s := i.sup
	if server == i.state.Facts.Launch {
		i.gate.Aim(upstream)
	}
	s.carrying.Lock()
	defer s.carrying.Unlock()
	for n := range s.cfg.Inherited.InFlight[server] {
		pass := i.gate.Carry(upstream)
		if n == 0 { // The first pass is the last to leave, so it stands for the streams.
			pass.Stream(func() { s.cfg.EndInheritedStreams(server) })
		}
		s.carried[server] = append(s.carried[server], pass)
	}
}

// StillInFlight takes the predecessor's latest counts, which only fall, and
// returns the passes of the requests that have ended.
func (s *Supervisor) StillInFlight(counts map[name.ID]int) {
	var ended []*gate.Pass[*proxy.Upstream]
	s.carrying.Lock()
	for server, passes := range s.carried {
		left := min(counts[server], len(passes))
		ended, s.carried[server] = append(ended, passes[left:]...), passes[:left]
		if left == 0 {
			delete(s.carried, server)
		}
	}
	s.carrying.Unlock()
	for _, pass := range ended {
		pass.Leave()
	}
}
