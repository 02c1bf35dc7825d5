package control

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// census is what the nodes know of an app's instances. What this node knows is read as it is asked for.
type census struct {
	control *Control
	books   map[name.ID]rollout.AppState // by node
	others  map[name.ID]*alike           // by instance
}

// knowledge is one node's part of a census.
type knowledge struct {
	AppRollout rollout.AppState `json:"book"`
	Instances  []*alike         `json:"instances"`
}

// alike is the instances of one node that stand the same, as nearly all of a large app's do.
type alike struct {
	InstanceRollout rollout.InstanceState `json:"standing"`
	Running         []rollout.Version     `json:"running,omitempty"`
	IDs             []name.ID             `json:"ids,omitempty"`
}

// ownCensus asks no other node.
func (c *Control) ownCensus(app name.App) census {
	return census{control: c, books: map[name.ID]rollout.AppState{c.self(): c.cfg.Supervisor.AppRollout(app)}}
}

// refreshed returns the census with this node's book as it is now.
func (s census) refreshed(app name.App) census {
	s.books = maps.Clone(s.books)
	s.books[s.control.self()] = s.control.cfg.Supervisor.AppRollout(app)
	return s
}

// takeCensus does without the nodes that do not answer. It must not be called inside a change to the
// catalog, which would keep every other change waiting for those.
func (c *Control) takeCensus(ctx context.Context, app name.App) census {
	all := c.ownCensus(app)
	all.others = make(map[name.ID]*alike)
	for _, reply := range c.calls.knowledge.CallAll(ctx, c.everyNode()[1:], app) {
		if reply.Err != nil {
			continue
		}
		all.books[reply.Node] = reply.Answer.AppRollout
		for _, some := range reply.Answer.Instances {
			for _, id := range some.IDs {
				all.others[id] = some
			}
		}
	}
	return all
}

// shareKnowledge answers only with what is durable, as releases may be pruned by it.
func (c *Control) shareKnowledge(ctx context.Context, app name.App) (knowledge, error) {
	k, seen := knowledge{AppRollout: c.cfg.Supervisor.AppRollout(app)}, make(map[string]*alike)
	for _, i := range c.cfg.Catalog.Instances(app) {
		if !c.holds(i) {
			continue
		}
		one := new(alike)
		one.InstanceRollout, one.Running = c.cfg.Supervisor.InstanceRollout(i.ID)
		key, err := json.Marshal(one)
		if err != nil {
			return k, err
		}
		if !c.holds(i) { // It has left meanwhile, and its facts with it.
			continue
		}
		if seen[string(key)] == nil {
			seen[string(key)], k.Instances = one, append(k.Instances, one)
		}
		one = seen[string(key)]
		one.IDs = append(one.IDs, i.ID)
	}
	return k, c.cfg.Journal.Flush(ctx)
}

// standing returns what has run on an instance's data, and the versions that run or are about to.
// Neither is known of one on a silent node, or between two.
func (s census) standing(i *catalog.Instance) (_ rollout.InstanceState, running []rollout.Version, known bool) {
	if some := s.others[i.ID]; some != nil {
		return some.InstanceRollout, slices.Clip(some.Running), true
	}
	standing, running := s.control.cfg.Supervisor.InstanceRollout(i.ID)
	return standing, running, s.control.holds(i)
}

// book returns the nodes' books as one, to tell what has failed or settled anywhere.
func (s census) book() rollout.AppState {
	all := s.books[s.control.self()]
	for _, node := range s.control.everyNode()[1:] {
		all.Records, all.Settled = slices.Concat(all.Records, s.books[node].Records), slices.Concat(all.Settled, s.books[node].Settled)
	}
	return all
}
