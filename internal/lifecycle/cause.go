package lifecycle

// Cause says why a launch starts or ends.
type Cause string

// The causes.
const (
	ByRequest   Cause = "request"
	ByCommand   Cause = "manual"
	ByDeploy    Cause = "deploy"
	ByEnv       Cause = "env"
	ByRestart   Cause = "restart"
	ByAlwaysOn  Cause = "never_sleeps"
	ByTimer     Cause = "timer"
	ByExec      Cause = "exec"
	ByWarmth    Cause = "warm"
	ByNoProof   Cause = "unproven"
	ByFinishing Cause = "finished"
	ByWorker    Cause = "worker"
	ByIdleness  Cause = "idle"
	ByStop      Cause = "stop"
	ByRemoval   Cause = "remove"
	ByShutdown  Cause = "shutdown"
	ByFailure   Cause = "failure"
)

// isSleep reports whether a launch that ends for c leaves its instance asleep.
func (c Cause) isSleep() bool { return c == ByIdleness || c == ByCommand || c == ByFinishing }

// earnsWindow reports whether a launch that starts for c gets an idle window with no visit.
func (c Cause) earnsWindow() bool { return c != ByTimer && c != ByExec && c != ByWarmth }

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
	case ByRequest, ByTimer, ByExec:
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
	case ByWarmth:
		return "for its warm period"
	case ByNoProof:
		return "as it had ended without naming its deadlines"
	case ByFinishing:
		return "as it had finished"
	case ByIdleness:
		return "as it was idle"
	case ByRemoval:
		return "as it was removed"
	case ByShutdown:
		return "as the node shut down"
	case ByFailure, ByWorker:
	}
	return "after a failure"
}
