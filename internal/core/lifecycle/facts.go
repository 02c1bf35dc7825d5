package lifecycle

import (
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Facts is the part of the state that the journal keeps. What it points to is never changed.
type Facts struct {
	rollout.InstanceState

	// Awake is set from a wake event until the event that ends it. It spans swaps.
	Awake bool `json:"awake,omitzero"`
	// Launch is the server that last got the gate, until it is gone.
	Launch  name.ID         `json:"launch,omitzero"`
	Serving rollout.Version `json:"serving,omitzero"` // its version
	// Ending is set, before the signal is sent, to why that launch is ending.
	Ending Cause `json:"ending,omitzero"`
	// Standby is the server to switch back to, and Leaving are those with no way back.
	Standby name.ID                `json:"standby,omitzero"`
	Leaving [maxFormer + 2]name.ID `json:"leaving,omitzero"`
	// Failure is the latest, until a launch has proved itself since.
	Failure *rollout.Failure `json:"failure,omitzero"`

	// Replicas is how many its server last had, if it has any.
	Replicas int `json:"replicas,omitzero"`

	Vetoes *Vetoes `json:"vetoes,omitzero"`
	// Proving is set before the app is asked for its proof or about its runs, until it has been
	// released or is gone. Alarm is what that proof has found.
	Proving bool   `json:"proving,omitzero"`
	Alarm   *Alarm `json:"alarm,omitzero"`
	// Unproven is set while an app that keeps time may have deadlines that the node does not know.
	Unproven bool `json:"unproven,omitzero"`
}

// Unfinished reports whether a node that finds these facts may have something to do.
func (f Facts) Unfinished() bool {
	return f.Awake || f.Launch != 0 || f.Unproven || f.FirstRun != nil || f.Marker != nil || f.Leaving[0] != 0
}

// Validate refuses facts that this code could not have written.
func (f Facts) Validate() error {
	if c := f.Ending; c != "" && c != ByFailure && !c.isSleep() && !c.IsSwap() && !c.isHalt() {
		return fmt.Errorf("its launch is ending for the unknown cause %q", c)
	}
	return f.InstanceState.Validate()
}

// Stopped returns the facts as they would be had the node shut down: no launch
// runs, and a first run is cancelled, though it may have changed the data.
func (f Facts) Stopped() Facts {
	if intent := f.FirstRun; intent != nil {
		attempt := rollout.Decision{InstanceState: &f.InstanceState}
		attempt.PresumeExecuted()
		attempt.Cancel(*intent)
	}
	return Facts{InstanceState: f.InstanceState, Failure: f.Failure, Replicas: f.Replicas, Unproven: f.Unproven}
}
