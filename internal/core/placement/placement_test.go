package placement

import (
	"maps"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
)

func TestInstancesAreSpreadInProportionToFreeMemory(t *testing.T) {
	nodes, got := Nodes{{ID: 1, FreeMemory: 1 << 30}, {ID: 2, FreeMemory: 3 << 30}, {ID: 3, FreeMemory: 9 << 30, Closed: "is draining"}}, make(map[name.ID]int)
	for range 400 {
		id, err := nodes.Place(Demand{})
		got[id]++
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := (map[name.ID]int{1: 100, 2: 300}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneNodeMustMeetEveryDemandOfAGroup(t *testing.T) {
	nodes := Nodes{
		{ID: 1, Name: "big", FreeMemory: 9 << 30, Capabilities: []string{"containers"}},
		{ID: 2, Name: "small", FreeMemory: 1 << 30, Labels: map[string]string{"zone": "eu"}},
	}
	inEurope, boxed := Demand{Labels: map[string]string{"zone": "eu"}}, Demand{Capabilities: []string{"containers"}}
	if id, err := nodes.Place(inEurope); id != 2 || err != nil {
		t.Errorf("got %v, %v, want the node with the label", id, err)
	}
	const want = "no node can take it: big lacks the label zone=eu; small lacks the capability containers"
	if _, err := nodes.Place(inEurope, boxed); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
