package placement

import "github.com/torpor-host/torpor/internal/core/name"

// Unit is a set of instances that can change node, but only together.
type Unit struct {
	Node    name.ID
	Demands []Demand // one for each instance
	Awake   bool
}

// Move sends the unit at an index to another node.
type Move struct {
	Unit int
	To   name.ID
}

// Rebalance plans moves that even out the instance counts of the nodes that are not closed. The fullest
// node gives first, and gives its sleeping units before any that is awake. Every move narrows the gap between
// its two nodes, and no unit moves twice. Like [Nodes.Place], it updates the counts.
func (all Nodes) Rebalance(units []Unit) (moves []Move) {
	offers := make(map[name.ID][]int) // each node's units, in the order in which it gives them
	for _, awake := range []bool{false, true} {
		for n, u := range units {
			if u.Awake == awake {
				offers[u.Node] = append(offers[u.Node], n)
			}
		}
	}
	for { // A move can make room for a unit that was passed over.
		more, passedOver := all.offer(units, offers)
		if len(more) == 0 {
			return moves
		}
		moves, offers = append(moves, more...), passedOver
	}
}

// offer considers each offered unit once.
func (all Nodes) offer(units []Unit, offers map[name.ID][]int) (moves []Move, passedOver map[name.ID][]int) {
	passedOver = make(map[name.ID][]int)
	for from := all.fullest(offers); from != nil; from = all.fullest(offers) {
		n := offers[from.ID][0]
		offers[from.ID] = offers[from.ID][1:]
		size := len(units[n].Demands)
		if to := all.emptiest(units[n].Demands); to != nil && to.Instances+size < from.Instances {
			from.Instances -= size
			to.Instances += size
			moves = append(moves, Move{Unit: n, To: to.ID})
		} else {
			passedOver[from.ID] = append(passedOver[from.ID], n)
		}
	}
	return moves, passedOver
}

// fullest returns the open node with the most instances, of those that still offer a unit. It returns nil if there is none.
func (all Nodes) fullest(offers map[name.ID][]int) (best *Node) {
	for n, node := range all {
		if node.Closed == "" && len(offers[node.ID]) > 0 && (best == nil || node.Instances > best.Instances) {
			best = &all[n]
		}
	}
	return best
}

// emptiest returns the node with the fewest instances, of those that meet the demands. It returns nil if there is none.
func (all Nodes) emptiest(demands []Demand) (best *Node) {
	for n, node := range all {
		if (best == nil || node.Instances < best.Instances) && node.Refusal(demands...) == nil {
			best = &all[n]
		}
	}
	return best
}
