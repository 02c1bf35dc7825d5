package placement

import (
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestRebalance(t *testing.T) {
	one, ssd := []Demand{{}}, map[string]string{"disk": "ssd"}
	some := func(count int, u Unit) []Unit { return slices.Repeat([]Unit{u}, count) }
	for what, c := range map[string]struct {
		nodes  Nodes
		units  []Unit
		counts []int
		moved  []int
	}{
		"a cluster that has grown, sleepers first": {
			nodes:  Nodes{{ID: 1, Instances: 10}, {ID: 2}, {ID: 3}},
			units:  append(some(5, Unit{Node: 1, Demands: one, Awake: true}), some(5, Unit{Node: 1, Demands: one})...),
			counts: []int{4, 3, 3}, moved: []int{5, 6, 7, 8, 9, 0},
		},
		"a difference of one is even": {
			nodes: Nodes{{ID: 1, Instances: 2}, {ID: 2, Instances: 1}}, units: some(2, Unit{Node: 1, Demands: one}), counts: []int{2, 1},
		},
		"the fullest gives first": {
			nodes:  Nodes{{ID: 1, Instances: 3}, {ID: 2, Instances: 6}, {ID: 3}},
			units:  append(some(3, Unit{Node: 1, Demands: one}), some(6, Unit{Node: 2, Demands: one})...),
			counts: []int{3, 3, 3}, moved: []int{3, 4, 5},
		},
		"a closed node neither gives nor takes": {
			nodes:  Nodes{{ID: 1, Instances: 4, Closed: "cannot be reached"}, {ID: 2, Instances: 2}, {ID: 3, Closed: "is drained"}, {ID: 4, Instances: 1}},
			units:  append(some(4, Unit{Node: 1, Demands: one}), some(2, Unit{Node: 2, Demands: one})...),
			counts: []int{4, 2, 0, 1},
		},
		"labels hold": {
			nodes: Nodes{{ID: 1, Instances: 4, Labels: ssd}, {ID: 2}, {ID: 3, Labels: ssd}}, units: some(4, Unit{Node: 1, Demands: []Demand{{Labels: ssd}}}),
			counts: []int{2, 0, 2}, moved: []int{0, 1},
		},
		"a move makes room for another": {
			nodes:  Nodes{{ID: 1, Instances: 4, Labels: ssd}, {ID: 2, Instances: 3, Labels: ssd}, {ID: 3}},
			units:  append(some(1, Unit{Node: 1, Demands: []Demand{{Labels: ssd}}}), some(1, Unit{Node: 2, Demands: one})...),
			counts: []int{3, 3, 1}, moved: []int{1, 0},
		},
		"a group moves whole or not at all": {
			nodes: Nodes{{ID: 1, Instances: 6}, {ID: 2}, {ID: 3}}, units: some(2, Unit{Node: 1, Demands: make([]Demand, 3)}),
			counts: []int{3, 3, 0}, moved: []int{0},
		},
		"what cannot move still counts": {
			nodes: Nodes{{ID: 1, Instances: 6}, {ID: 2}}, units: some(2, Unit{Node: 1, Demands: one}), counts: []int{4, 2}, moved: []int{0, 1},
		},
	} {
		var moved, counts []int
		for _, m := range c.nodes.Rebalance(c.units) {
			moved = append(moved, m.Unit)
		}
		for _, n := range c.nodes {
			counts = append(counts, n.Instances)
		}
		check.Equal(t, what+": units moved", moved, c.moved)
		check.Equal(t, what+": counts", counts, c.counts)
	}
}
