// Package placement chooses the node for an instance. It is pure.
package placement

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Node is what is known of a node.
type Node struct {
	ID           name.ID
	Name         name.Node
	Labels       map[string]string
	Capabilities []string
	FreeMemory   int64
	Instances    int // how many instances the node owns
	// Closed, unless empty, says why the node accepts no new instance, as in "is draining".
	Closed string
}

// Demand is what an instance asks of its node.
type Demand struct {
	Labels       map[string]string
	Capabilities []string
}

// Refusal returns why a node cannot meet the demands, or nil.
func (n Node) Refusal(demands ...Demand) error {
	if n.Closed != "" {
		return fmt.Errorf("%s %s", n.Name, n.Closed)
	}
	return n.Unfit(demands...)
}

// Unfit is like [Node.Refusal], but ignores whether the node is closed.
func (n Node) Unfit(demands ...Demand) error {
	for _, d := range demands {
		for _, key := range slices.Sorted(maps.Keys(d.Labels)) {
			if value, has := n.Labels[key]; !has || value != d.Labels[key] {
				return fmt.Errorf("%s lacks the label %s=%s", n.Name, key, d.Labels[key])
			}
		}
		for _, needed := range d.Capabilities {
			if !slices.Contains(n.Capabilities, needed) {
				return fmt.Errorf("%s lacks the capability %s", n.Name, needed)
			}
		}
	}
	return nil
}

// room returns the free memory per instance that the node would have with one more instance. Sleeping
// instances use no memory, so choosing by free memory alone would put them all on one node.
func (n Node) room() float64 { return float64(n.FreeMemory+1) / float64(n.Instances+1) }

// Nodes is a cluster. [Nodes.Place] counts each instance that it places, so
// that a batch is spread over the nodes.
type Nodes []Node

// Place chooses one node for instances that must stay together.
func (all Nodes) Place(demands ...Demand) (name.ID, error) {
	var best *Node
	var refusals []string
	for n := range all {
		if err := all[n].Refusal(demands...); err != nil {
			refusals = append(refusals, err.Error())
		} else if best == nil || all[n].room() > best.room() {
			best = &all[n]
		}
	}
	if best == nil {
		return 0, errors.New("no node can take it: " + strings.Join(refusals, "; "))
	}
	best.Instances += len(demands)
	return best.ID, nil
}

// Find returns the node with an id, or nil.
func (all Nodes) Find(id name.ID) *Node {
	if at := slices.IndexFunc(all, func(n Node) bool { return n.ID == id }); at >= 0 {
		return &all[at]
	}
	return nil
}
