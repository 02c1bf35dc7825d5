package lifecycle

import (
	"slices"
	"testing"
)

func TestDeployStillWaitsForRunsAfterTheNodeCrashes(t *testing.T) {
	for crashes := 1; crashes <= 2; crashes++ {
		w := runningWorld(t)
		old := w.ID
		for range crashes {
			w.restartNode()
			w.write(nil)
			if !slices.Contains(w.log, "await runs") || w.signalled || w.open || w.ID != old {
				t.Fatalf("after %d crashes it did %q", crashes, w.log)
			}
		}
		w.step(RunsEnded{Launch: old})
		if !w.signalled {
			t.Errorf("after %d crashes and the end of its runs it did %q", crashes, w.log)
		}
	}
}

func TestServerThatMayHaveBeenSignalledBeforeACrashNeverServesAgain(t *testing.T) {
	w := runningWorld(t)
	w.restartNode()
	w.write(nil)
	w.proofCancelled()
	w.configure(func(c *settings) { c.Version.Release, c.Offer.Pointer.Serial = 1, 9 })
	if w.open {
		t.Errorf("once the deploy was withdrawn it did %q", w.log)
	}
}
