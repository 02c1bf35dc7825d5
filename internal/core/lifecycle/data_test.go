package lifecycle

import (
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/core/rollout"
)

// auto gives the releases the defaults of swap and on_failure.
func auto(c *settings) {
	c.Holds = false
	c.HoldsForData = true
	c.Undoes = true
}

func worldWithFiles(t *testing.T) *world {
	w := awakeWorld(t)
	w.hasData = true
	w.configure(auto)
	return w
}

func TestInstanceWithFilesSwapsByHold(t *testing.T) {
	for what, swap := range map[string]func(*world){
		"deploy":  func(w *world) { w.configure(deploy) },
		"secrets": func(w *world) { w.configure(func(c *settings) { c.Version.AppSecrets++ }) },
		"restart": func(w *world) { w.order(OrderRestart) },
	} {
		w := worldWithFiles(t)
		swap(w)
		w.write(nil)
		if !w.signalled || len(w.older) > 0 || w.state.Facts.Swap.Mode != rollout.Hold {
			t.Errorf("%s: swapped by %+v: %q", what, w.state.Facts.Swap, w.log)
		}
	}
}

func TestOverlapGoesOnIfTheFirstFileIsWrittenDuringIt(t *testing.T) {
	w := awakeWorld(t)
	w.configure(func(c *settings) { auto(c); deploy(c) })
	w.write(nil)
	w.hasData = true
	w.step(Look{})
	w.getReady()
	w.expect("journal", "start v2", "event swap/deploy", "open")
}

func TestReleaseThatFailsBeforeAnyWorkIsUndone(t *testing.T) {
	w := worldWithFiles(t)
	w.configure(deploy)
	w.write(nil)
	w.visit()
	w.vanish()
	w.exit()
	w.log = nil
	w.vanish()
	w.step(Undone{})
	w.getReady()
	w.expect("undo", "start v1", "event restore/failure", "event wake/fallback", "open")
	if w.refused > 0 || w.state.Facts.Marker != nil {
		t.Errorf("%d requests were refused, and the marker is %+v", w.refused, w.state.Facts.Marker)
	}
}

func TestReleaseThatMayHaveWorkedIsNotUndone(t *testing.T) {
	for what, work := range map[string]func(*world){
		"it has had a request":  func(w *world) { w.traffic.Admitted = true },
		"it takes no requests":  func(w *world) { w.config.NoListener = true },
		"it keeps its own time": func(w *world) { w.config.MustProve = true },
	} {
		w := worldWithFiles(t)
		work(w)
		w.configure(deploy)
		w.write(nil)
		w.vanish()
		w.getReady()
		w.exit()
		w.vanish()
		if slices.Contains(w.log, "undo") || w.state.Phase() != PhaseDown {
			t.Errorf("%s: it is %s after %q", what, w.state.Phase(), w.log)
		}
	}
}

// snapshottingWorld returns an instance whose old server has gone, and whose snapshot for v2 is being taken.
func snapshottingWorld(t *testing.T) *world {
	w := worldWithFiles(t)
	w.slowSnapshots = true
	w.configure(deploy)
	w.write(nil)
	w.vanish()
	w.write(nil)
	w.log = nil
	return w
}

func TestDeployGoesOnAfterTheNodeDiesDuringItsSnapshot(t *testing.T) {
	w := snapshottingWorld(t)
	w.process = process{}
	w.restartNode()
	w.write(nil)
	w.expect("journal", "start v2")
	if w.stored.Marker != nil || len(w.storedRollout.Halts) > 0 {
		t.Errorf("the journal blames v2: %+v and %+v", w.stored, w.storedRollout)
	}
}

func TestBackupDuringASnapshotHasNoMarker(t *testing.T) {
	if facts := snapshottingWorld(t).stored.Stopped(); facts.Marker != nil || facts.FirstRun != nil {
		t.Errorf("it has %+v", facts)
	}
}

func TestReleaseDoesNotExecuteUntilTheJournalSaysThatItMay(t *testing.T) {
	w := snapshottingWorld(t)
	id := w.preparing
	w.endPreparation(errDiskFull)
	if w.state.Wants(id) || w.state.Facts.Marker != nil || len(w.appRollout.Halts) > 0 {
		t.Fatalf("it came to %+v", w.state)
	}
	w.log = nil
	w.vanish()
	w.expect("start v1")
}

func TestFirstRunHoldsIfAReleaseThatWasSkippedWouldHaveForTheFiles(t *testing.T) {
	for hasData, want := range map[bool]rollout.Mode{true: rollout.Hold, false: rollout.Overlap} {
		w := awakeWorld(t)
		w.hasData = hasData
		w.configure(func(c *settings) { overlap(c); deploy(c); deploy(c); c.LastDataHold = 2 })
		if got := w.state.Facts.Swap.Mode; got != want {
			t.Errorf("with files %t, it swaps by %s", hasData, got)
		}
	}
}

func TestReleaseThatNeverGotReadyIsUndoneBeforeAnotherStarts(t *testing.T) {
	for next, replace := range map[string]func(*settings){
		"start v3": deploy,
		"start v1": func(c *settings) {
			c.Version.Release = 1
			c.Offer.Pointer.Rollback = true
			c.Offer.Pointer.Serial = 9
		},
	} {
		w := worldWithFiles(t)
		w.configure(deploy)
		w.write(nil)
		w.vanish()
		w.configure(replace)
		w.log = nil
		w.vanish()
		w.expect("undo")
		w.step(Undone{})
		w.write(nil)
		if !slices.Contains(w.log, next) {
			t.Errorf("want %q in %q", next, w.log)
		}
	}
}
