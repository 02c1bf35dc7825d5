package clusterview

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// View is what the nodes know about one app's rollout. The other nodes' part was fetched when the
// view was made. This node's instances are read each time that they are asked about.
type View struct {
	gatherer *Gatherer
	byNode   map[name.ID]rollout.AppState // each node's rollout state for the app
	others   map[name.ID]*instanceGroup   // the other nodes' instances, by id
}

// nodeReport is one node's part of a [View].
type nodeReport struct {
	AppRollout rollout.AppState `json:"book"`
	Instances  []*instanceGroup `json:"instances"`
}

// instanceGroup lists instances of one node that have the same rollout state. Nearly all
// instances of a large app do, so grouping them keeps a report small.
type instanceGroup struct {
	InstanceRollout rollout.InstanceState `json:"standing"`
	Running         []rollout.Version     `json:"running,omitempty"`
	IDs             []name.ID             `json:"ids,omitempty"`
}

// Local returns a view that has only this node's part. It calls no other node.
func (g *Gatherer) Local(app name.App) View {
	return View{gatherer: g, byNode: map[name.ID]rollout.AppState{g.cfg.Lookup.Self(): g.cfg.Supervisor.AppRollout(app)}}
}

// Refreshed returns the view with this node's rollout state for the app as it is now.
func (s View) Refreshed(app name.App) View {
	s.byNode = maps.Clone(s.byNode)
	s.byNode[s.gatherer.cfg.Lookup.Self()] = s.gatherer.cfg.Supervisor.AppRollout(app)
	return s
}

// Gather asks every node for its part, and leaves out the nodes that do not answer. Do not
// call it inside a catalog update: every other update would wait for those nodes.
func (g *Gatherer) Gather(ctx context.Context, app name.App) View {
	all := g.Local(app)
	all.others = make(map[name.ID]*instanceGroup)
	owners := make(map[name.ID]name.ID)
	for _, i := range g.cfg.Catalog.Instances(app) {
		owners[i.ID] = i.Node
	}
	for _, reply := range g.calls.report.CallAll(ctx, g.cfg.Lookup.EveryNode()[1:], app) {
		if reply.Err != nil {
			continue
		}
		all.byNode[reply.Node] = reply.Answer.AppRollout
		isWorker := g.cfg.Catalog.IsWorker(reply.Node)
		for _, some := range reply.Answer.Instances {
			for _, id := range some.IDs {
				if !isWorker || owners[id] == reply.Node { // A worker speaks only for its own instances.
					all.others[id] = some
				}
			}
		}
	}
	return all
}

// reportHere returns this node's part of a view. It flushes the journal first, so that the report holds
// only durable facts: the node that asked may prune releases on the strength of it.
func (g *Gatherer) reportHere(ctx context.Context, app name.App) (nodeReport, error) {
	k, seen := nodeReport{AppRollout: g.cfg.Supervisor.AppRollout(app)}, make(map[string]*instanceGroup)
	for _, i := range g.cfg.Catalog.Instances(app) {
		if !g.cfg.Lookup.Owns(i) {
			continue
		}
		one := new(instanceGroup)
		one.InstanceRollout, one.Running = g.cfg.Supervisor.InstanceRollout(i.ID)
		key, err := json.Marshal(one)
		if err != nil {
			return k, err
		}
		if !g.cfg.Lookup.Owns(i) { // The instance has just moved away, so what was read may be the zero value.
			continue
		}
		if seen[string(key)] == nil {
			seen[string(key)], k.Instances = one, append(k.Instances, one)
		}
		one = seen[string(key)]
		one.IDs = append(one.IDs, i.ID)
	}
	return k, g.cfg.Journal.Flush(ctx)
}

// Instance returns what has run on an instance's data, and the versions that run or are about to.
// known is false if the instance's node did not answer, or if the instance is moving.
func (s View) Instance(i *catalog.Instance) (_ rollout.InstanceState, running []rollout.Version, known bool) {
	if some := s.others[i.ID]; some != nil {
		return some.InstanceRollout, slices.Clip(some.Running), true
	}
	state, running := s.gatherer.cfg.Supervisor.InstanceRollout(i.ID)
	return state, running, s.gatherer.cfg.Lookup.Owns(i)
}

// Knows reports whether the view has an instance's state.
func (s View) Knows(i *catalog.Instance) bool {
	_, _, known := s.Instance(i)
	return known
}

// Decision returns what decides which releases an instance may run. It works on copies, so changes to it are lost.
func (s View) Decision(i *catalog.Instance) rollout.Decision {
	state, _, _ := s.Instance(i)
	_, offer, _ := s.gatherer.cfg.Catalog.Offer(i.Name)
	offer.Instance = i.ID
	return rollout.Decision{AppRollout: new(s.byNode[i.Node]), InstanceState: &state, Offer: offer}
}

// Node returns one node's rollout state for the app. It is zero if that node did not answer.
func (s View) Node(id name.ID) rollout.AppState { return s.byNode[id] }

// HasOthers reports whether the view knows of any instance on another node.
func (s View) HasOthers() bool { return len(s.others) > 0 }

// App merges the nodes' rollout states, to tell which releases have failed or settled on any node.
func (s View) App() rollout.AppState {
	all := s.byNode[s.gatherer.cfg.Lookup.Self()]
	for _, node := range s.gatherer.cfg.Lookup.EveryNode()[1:] {
		all.Halts, all.Settled = slices.Concat(all.Halts, s.byNode[node].Halts), slices.Concat(all.Settled, s.byNode[node].Settled)
	}
	return all
}
