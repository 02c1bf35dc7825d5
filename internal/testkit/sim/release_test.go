package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// These values are in every release's manifest.
const (
	idle         = 30 * time.Second
	maxWait      = time.Minute
	readyTimeout = 15 * time.Second
	settle       = 5 * time.Second
	drain        = 20 * time.Second
	holdTimeout  = 90 * time.Second
	interval     = 3 * time.Minute
)

// The workers.
const (
	mailer = "mailer"
	poller = "poller" // it always runs
)

// shape is what kind of app a run is about.
type shape string

const (
	web        shape = "web"
	unlistened shape = "unlistened"
	serverless shape = "serverless"
)

// flaw is what is wrong with a release.
type flaw string

const (
	sound          flaw = ""
	crashesAtStart flaw = "crashes at start"
	neverReady     flaw = "is never ready"
	crashesSoon    flaw = "crashes before it settles"
	workerCrashes  flaw = "has a worker that crashes"
	migrationFails flaw = "has a migration that fails"
	migrationHangs flaw = "has a migration that hangs"
	damaged        flaw = "fails its check"
)

const hibernateAfter = idle / 5

// release is what users have shipped, and how it behaves.
type release struct {
	shape                      shape
	holds, migrates, fixedPort bool
	worker, alwaysWorker       bool
	ticks, job                 bool // at most one
	neverSleeps, proves, naps  bool
	handshake, hibernates      bool
	resumesSlowly              bool // more slowly than it starts
	concurrency, tolerate      int

	flaw   flaw
	spells int  // spells is how many more times the flaw shows.
	blamed bool // blamed means that the release may have been halted.
}

func (w *world) randomRelease() *release {
	r := &release{
		shape: w.shape, concurrency: pick(w.scheduler, 1, 1, 2), spells: pick(w.scheduler, 1, 2, 1000),
		migrates: w.oneIn(w.holdRarity), holds: w.oneIn(2 * w.holdRarity), fixedPort: w.shape == web && w.oneIn(8),
		worker: w.oneIn(4), alwaysWorker: w.oneIn(7), neverSleeps: w.oneIn(8), proves: w.shape == web && w.oneIn(6),
		naps: w.oneIn(3), hibernates: w.oneIn(3), resumesSlowly: w.oneIn(2), tolerate: pick(w.scheduler, 0, 0, 0, 1, 2),
	}
	if w.oneIn(2) {
		r.job = w.shape != web || w.oneIn(2)
		r.ticks = !r.job
	}
	if w.oneIn(w.flawRarity) {
		r.flaw = pick(w.scheduler, crashesAtStart, crashesAtStart, neverReady, crashesSoon, crashesSoon, workerCrashes, migrationFails, migrationHangs, migrationHangs, damaged)
	}
	r.migrates = r.migrates || r.flaw == migrationFails || r.flaw == migrationHangs
	r.worker = r.worker || r.flaw == workerCrashes || w.shape == serverless && !r.job
	r.handshake = r.proves && w.oneIn(2)
	r.holds = r.holds || r.migrates || r.handshake
	return r
}

// shows reports whether the release has a flaw this time.
func (r *release) shows(f flaw) bool {
	if r.flaw != f || r.spells == 0 {
		return false
	}
	r.spells--
	return true
}

func (r *release) manifest() (*manifest.Manifest, error) {
	var text strings.Builder
	line := func(applies bool, format string, args ...any) {
		if applies {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	line(true, "name = %q", app)
	line(r.shape != serverless, "command = './server'")
	line(r.shape != web, "listen = 'none'")
	line(r.fixedPort, "port = 8080")
	line(r.neverSleeps, "sleep.idle = 'never'")
	line(!r.neverSleeps, "sleep.idle = '%s'", idle)
	line(r.naps, "sleep.nap = '%s'", idle/10)
	line(r.hibernates, "sleep.hibernate = '%s'", hibernateAfter)
	line(r.proves, "sleep.idle_command = './idle'")
	line(r.handshake, "handshake.catalog = 'none'")
	line(true, "[deploy]\nsettle = '%s'\ndrain = '%s'\nhold_timeout = '%s'\nconcurrency = %d", settle, drain, holdTimeout, r.concurrency)
	line(r.tolerate > 0, "tolerate = %d", r.tolerate)
	line(r.holds, "swap = 'hold'")
	line(r.migrates, "migrate = './migrate'")
	line(r.worker, "[[worker]]\nname = %q\ncommand = './work'", mailer)
	line(r.alwaysWorker, "[[worker]]\nname = %q\ncommand = './work'\nalways = true", poller)
	line(r.ticks, "[[schedule]]\nname = 'sweep'\nevery = '%s'\npath = '/sweep'", interval)
	line(r.job, "[[schedule]]\nname = 'sweep'\nevery = '%s'\ncommand = './sweep'", interval)
	return manifest.Parse(manifest.File, []byte(text.String()))
}

func (r *release) String() string {
	traits := []string{string(r.shape)}
	add := func(applies bool, trait string) {
		if applies {
			traits = append(traits, trait)
		}
	}
	add(r.holds, "holds")
	add(r.migrates, "migrates")
	add(r.fixedPort, "fixed port")
	add(r.worker, "worker")
	add(r.alwaysWorker, "always-worker")
	add(r.ticks, "ticks")
	add(r.job, "job")
	add(r.neverSleeps, "never sleeps")
	add(r.naps, "naps")
	add(r.hibernates, "hibernates")
	add(r.proves, "idle command")
	add(r.handshake, "handshake")
	add(r.tolerate > 0, fmt.Sprintf("tolerates %d", r.tolerate))
	add(r.flaw != sound, fmt.Sprintf("%s (%d times)", r.flaw, r.spells))
	return strings.Join(traits, ", ")
}

// holdsBetween reports whether a release that needs a hold came after the older
// of a and b, and no later than the newer.
func (w *world) holdsBetween(a, b name.Release) bool {
	for r := min(a, b) + 1; r <= max(a, b); r++ {
		if w.releases[r].holds {
			return true
		}
	}
	return false
}
