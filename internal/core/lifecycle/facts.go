package lifecycle

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Facts is the part of the state that the journal stores, and so all that survives a crash. Facts are
// compared with ==, so a change must replace a pointer, and never write through one.
type Facts struct {
	rollout.InstanceState

	// Awake is set from a wake event until the sleep, stop or crash that ends the
	// wake. It stays set during a swap.
	Awake bool `json:"awake,omitzero"`
	// Launch is the server that most recently got the gate. It is cleared when that server is gone.
	Launch  name.ID         `json:"launch,omitzero"`
	Serving rollout.Version `json:"serving,omitzero"` // the version of Launch
	// Ending is why Launch is stopping. It is set before the signal is sent.
	Ending Cause `json:"ending,omitzero"`
	// Standby is the old server to switch back to if the new one fails. Leaving
	// lists the old servers that must never serve again.
	Standby name.ID                `json:"standby,omitzero"`
	Leaving [maxFormer + 2]name.ID `json:"leaving,omitzero"`
	// Failure is the latest failure. It is normally cleared when a later server gets the gate; takeGate has the exceptions.
	Failure *rollout.Failure `json:"failure,omitzero"`

	// Replicas is how many replicas the server was last meant to have; zero if it has none.
	Replicas int `json:"replicas,omitzero"`

	// Completed is the version of a service that has run to its end. See [Completed].
	Completed rollout.Version `json:"completed,omitzero"`
	// Lasting is the version of a service that has been put to sleep without having completed, and so is no one-shot.
	Lasting rollout.Version `json:"lasting,omitzero"`

	Vetoes *Vetoes `json:"vetoes,omitzero"`
	// Proving is set before a [Prove] or an [AwaitRuns] begins, and stays set until the app
	// accepts work again or is gone. Alarm is the alarm that the proof has found.
	Proving bool   `json:"proving,omitzero"`
	Alarm   *Alarm `json:"alarm,omitzero"`
	// DeadlinesUnknown is set while an app that keeps time may have deadlines that the node does not know.
	DeadlinesUnknown bool `json:"unproven,omitzero"`

	// StartTook is how long Launch took to get ready. It is zero if that is unknown, or if the app does not hibernate.
	StartTook  time.Duration `json:"start_took,omitzero"`
	SlowResume *SlowResume   `json:"slow_resume,omitzero"`
}

// Unfinished reports whether a node that finds these facts at startup may have work to resume.
func (f Facts) Unfinished() bool {
	return f.Awake || f.Launch != 0 || f.DeadlinesUnknown || f.FirstRun != nil || f.Marker != nil || f.Leaving[0] != 0
}

// Validate refuses facts that this code could not have written.
func (f Facts) Validate() error {
	if c := f.Ending; c != "" && c != ByFailure && !c.isSleep() && !c.IsSwap() && !c.isForcedStop() {
		return fmt.Errorf("its launch is ending for the unknown cause %q", c)
	}
	return f.InstanceState.Validate()
}

// Stopped returns the facts as they would be after the node had shut down. No launch runs,
// and any first run is cancelled, though it may have changed the data.
func (f Facts) Stopped() Facts {
	if run := f.FirstRun; run != nil {
		decision := rollout.Decision{InstanceState: &f.InstanceState}
		decision.PresumeExecuted()
		decision.Cancel(*run)
	}
	return Facts{
		InstanceState: f.InstanceState, Failure: f.Failure, Replicas: f.Replicas, DeadlinesUnknown: f.DeadlinesUnknown,
		Completed: f.Completed, Lasting: f.Lasting,
	}
}
