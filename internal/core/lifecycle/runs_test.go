package lifecycle

import "testing"

func handshake(c *settings) { c.MustProve, c.CountsRuns = true, true }

// runningWorld returns an instance whose deploy waits for the runs of v1.
func runningWorld(t *testing.T) *world {
	w := awakeWorld(t)
	w.configure(func(c *settings) { handshake(c); deploy(c) })
	w.write(nil)
	w.expect("journal", "close", "end streams", "await runs")
	return w
}

func TestDeployWaitsForRuns(t *testing.T) {
	w := runningWorld(t)
	w.step(RunsEnded{Launch: w.ID})
	w.expect("signal")
}

func TestDeployWaitsForRunsNoLongerThanTheDrainTime(t *testing.T) {
	w := runningWorld(t)
	w.pass(w.config.Drain - 1)
	w.expect()
	w.pass(1)
	w.expect("signal")
}

func TestDeployThatIsWithdrawnLetsTheAppAdmitWorkAgain(t *testing.T) {
	w := runningWorld(t)
	w.configure(func(c *settings) { c.Version.Release, c.Offer.Pointer.Serial = 1, 9 })
	w.expect("release")
	w.proofCancelled()
	w.expect("open")
}

func TestDeployThatOvertakesAProofStillWaitsForRuns(t *testing.T) {
	w := awakeWorld(t)
	w.configure(handshake)
	w.pass(idle)
	w.expect("close if idle", "prove")
	w.order(OrderRestart)
	w.proofCancelled()
	w.expect("release", "end streams", "await runs")
}

func TestOverlapWaitsForTheOldServersRuns(t *testing.T) {
	w := switchedWorld(t)
	w.config.CountsRuns, w.lingering = true, 0
	w.configure(func(*settings) {})
	w.pass(w.config.Settle)
	w.write(nil)
	w.expect("journal", "await runs")
	w.step(RunsEnded{Launch: w.older[0].ID})
	w.expect("end streams", "signal v1")
}
