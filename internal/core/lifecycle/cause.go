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
	ByFallback  Cause = "fallback"
	ByAlwaysOn  Cause = "never_sleeps"
	ByTimer     Cause = "timer"
	ByExec      Cause = "exec"
	ByWarmth    Cause = "warm"
	ByNoProof   Cause = "unproven"
	ByFinishing Cause = "finished"
	ByWorker    Cause = "worker"
	ByEager     Cause = "eager"
	ByNeed      Cause = "needed"
	ByService   Cause = "service"
	ByLoad      Cause = "load"
	ByReplica   Cause = "replica"
	ByIdleness  Cause = "idle"
	ByMemory    Cause = "memory"
	ByWork      Cause = "busy"
	ByStop      Cause = "stop"
	ByRemoval   Cause = "remove"
	ByShutdown  Cause = "shutdown"
	ByData      Cause = "data"
	ByMove      Cause = "move"
	ByLease     Cause = "lease"
	ByFailure   Cause = "failure"
)

// isSleep reports whether a launch that ends for c leaves its instance asleep.
func (c Cause) isSleep() bool { return c.isAutomaticSleep() || c == ByCommand || c == ByFinishing }

// isAutomaticSleep reports whether c is a sleep that the node chose. Any visitor cancels such a sleep.
func (c Cause) isAutomaticSleep() bool { return c == ByIdleness || c == ByMemory }

// startsIdleWindow reports whether a launch that starts for c stays up for an
// idle window even if it has no visit.
func (c Cause) startsIdleWindow() bool {
	return c != ByTimer && c != ByExec && c != ByWarmth && !c.isOnlyToTry() && c != ByNeed
}

// isOnlyToTry reports whether a sleeping instance that wakes for c does so just for a first run. Nobody
// waits for such a wake, so it takes a slot in the rollout as a swap does.
func (c Cause) isOnlyToTry() bool { return c == ByWorker || c == ByEager }

// IsSwap reports whether a launch that ends for c is to be replaced.
func (c Cause) IsSwap() bool { return c == ByDeploy || c == ByEnv || c == ByRestart || c == ByFallback }

// isAwaited reports whether somebody waits for a launch that starts for c.
func (c Cause) isAwaited() bool {
	return c == ByRequest || c == ByCommand || c == ByExec || c == ByNeed || c.IsTemporaryStop()
}

// isForcedStop reports whether c is a value of [Config.StopFor]: a condition
// under which nothing may run until it is lifted.
func (c Cause) isForcedStop() bool {
	return c == ByStop || c == ByRemoval || c == ByShutdown || c.IsTemporaryStop()
}

// IsTemporaryStop reports whether c is a temporary forced stop, during which requests wait instead of being refused.
func (c Cause) IsTemporaryStop() bool { return c == ByData || c == ByMove || c == ByLease }

// Reason is a cause with its details, such as the request that woke an instance.
type Reason struct {
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail,omitzero"`
	Agent  string `json:"agent,omitzero"` // the request's User-Agent
}

// String returns a phrase to follow "it woke" or "it stopped".
func (r Reason) String() string {
	switch r.Cause {
	case ByRequest, ByTimer, ByExec, ByNeed:
		return "for " + r.Detail
	case ByCommand, ByStop:
		return "on command"
	case ByDeploy:
		return "for a deploy"
	case ByEnv:
		return "for a change of secrets"
	case ByService:
		return "for one of its services"
	case ByRestart:
		return "for a restart"
	case ByAlwaysOn:
		return "as it never sleeps"
	case ByWarmth:
		return "for its warm period"
	case ByNoProof:
		return "because it had exited without reporting its deadlines"
	case ByFinishing:
		return "as it had finished"
	case ByIdleness:
		return "as it was idle"
	case ByMemory:
		return "to make room in memory or swap"
	case ByWork:
		return "as it has work to do"
	case ByRemoval:
		return "as it was removed from this node"
	case ByShutdown:
		return "as the node shut down"
	case ByData:
		return "for a snapshot or a restore"
	case ByMove:
		return "for a move"
	case ByLease:
		return "as its node had lost its lease"
	case ByFallback:
		return "to fall back on what last worked"
	case ByWorker:
		return "to try its release for a worker that always runs"
	case ByEager:
		return "for an eager deploy"
	case ByFailure, ByLoad, ByReplica:
	}
	return "after a failure"
}
