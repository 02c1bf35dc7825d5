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

// ClusterView is what the nodes know about one app's rollout. The other nodes' part was fetched when the
// view was made. This node's instances are read each time that they are asked about.
type ClusterView struct {
	control *Control
	byNode  map[name.ID]rollout.AppState // each node's rollout state for the app
	others  map[name.ID]*instanceGroup   // the other nodes' instances, by id
}

// nodeReport is one node's part of a [ClusterView].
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

// localView returns a view that has only this node's part. It calls no other node.
func (c *Control) localView(app name.App) ClusterView {
	return ClusterView{control: c, byNode: map[name.ID]rollout.AppState{c.self(): c.cfg.Supervisor.AppRollout(app)}}
}

// refreshed returns the view with this node's rollout state for the app as it is now.
func (s ClusterView) refreshed(app name.App) ClusterView {
	s.byNode = maps.Clone(s.byNode)
	s.byNode[s.control.self()] = s.control.cfg.Supervisor.AppRollout(app)
	return s
}

// gatherView asks every node for its part, and leaves out the nodes that do not answer. Do not
// call it inside a catalog update: every other update would wait for those nodes.
func (c *Control) gatherView(ctx context.Context, app name.App) ClusterView {
	all := c.localView(app)
	all.others = make(map[name.ID]*instanceGroup)
	for _, reply := range c.calls.nodeReport.CallAll(ctx, c.everyNode()[1:], app) {
		if reply.Err != nil {
			continue
		}
		all.byNode[reply.Node] = reply.Answer.AppRollout
		for _, some := range reply.Answer.Instances {
			for _, id := range some.IDs {
				all.others[id] = some
			}
		}
	}
	return all
}

// reportHere returns this node's part of a view. It flushes the journal first, so that the report holds
// only durable facts: the node that asked may prune releases on the strength of it.
func (c *Control) reportHere(ctx context.Context, app name.App) (nodeReport, error) {
	k, seen := nodeReport{AppRollout: c.cfg.Supervisor.AppRollout(app)}, make(map[string]*instanceGroup)
	for _, i := range c.cfg.Catalog.Instances(app) {
		if !c.owns(i) {
			continue
		}
		one := new(instanceGroup)
		one.InstanceRollout, one.Running = c.cfg.Supervisor.InstanceRollout(i.ID)
		key, err := json.Marshal(one)
		if err != nil {
			return k, err
		}
		if !c.owns(i) { // The instance has just moved away, so what was read may be the zero value.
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

// instance returns what has run on an instance's data, and the versions that run or are about to.
// known is false if the instance's node did not answer, or if the instance is moving.
func (s ClusterView) instance(i *catalog.Instance) (_ rollout.InstanceState, running []rollout.Version, known bool) {
	if some := s.others[i.ID]; some != nil {
		return some.InstanceRollout, slices.Clip(some.Running), true
	}
	state, running := s.control.cfg.Supervisor.InstanceRollout(i.ID)
	return state, running, s.control.owns(i)
}

// app merges the nodes' rollout states, to tell which releases have failed or settled on any node.
func (s ClusterView) app() rollout.AppState {
	all := s.byNode[s.control.self()]
	for _, node := range s.control.everyNode()[1:] {
		all.Records, all.Settled = slices.Concat(all.Records, s.byNode[node].Records), slices.Concat(all.Settled, s.byNode[node].Settled)
	}
	return all
}
