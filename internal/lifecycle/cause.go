package lifecycle

// Cause says why a launch starts or ends.
type Cause string

// The causes.
const (
	ByRequest  Cause = "request"
	ByCommand  Cause = "manual"
	ByDeploy   Cause = "deploy"
	ByEnv      Cause = "env"
	ByRestart  Cause = "restart"
	ByAlwaysOn Cause = "never_sleeps"
	ByIdleness Cause = "idle"
	ByStop     Cause = "stop"
	ByRemoval  Cause = "remove"
	ByShutdown Cause = "shutdown"
	ByFailure  Cause = "failure"
)

// isSleep reports whether a launch that ends for c leaves its instance asleep.
func (c Cause) isSleep() bool { return c == ByIdleness || c == ByCommand }

// isSwap reports whether a launch that ends for c is to be replaced.
func (c Cause) isSwap() bool { return c == ByDeploy || c == ByEnv || c == ByRestart }

// isHalt reports whether a launch that ends for c ends on a standing order.
func (c Cause) isHalt() bool { return c == ByStop || c == ByRemoval || c == ByShutdown }

// Reason is a cause with its particulars.
type Reason struct {
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail,omitzero"`
}

// String returns a phrase to follow "it woke" or "it stopped".
func (r Reason) String() string {
	switch r.Cause {
	case ByRequest:
		return "for " + r.Detail
	case ByCommand, ByStop:
		return "on command"
	case ByDeploy:
		return "for a deploy"
	case ByEnv:
		return "for a change of secrets"
	case ByRestart:
		return "for a restart"
	case ByAlwaysOn:
		return "as it never sleeps"
	case ByIdleness:
		return "as it was idle"
	case ByRemoval:
		return "as it was removed"
	case ByShutdown:
		return "as the node shut down"
	case ByFailure:
	}
	return "after a failure"
}
