package week

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// How long the app takes to listen, to do a tick or a job, and to stop.
const (
	bootTime = 10 * time.Millisecond
	workTime = 20 * time.Second
	stopTime = 100 * time.Millisecond
)

// moment is something that begins in the app, in which a node may crash.
type moment int

const (
	starting moment = iota
	working
	stopping
	moments // how many there are
)

// run is a tick or a job as the app saw it.
type run struct {
	occurrence time.Time
	began      time.Time
	finished   bool // its answer was taken, or it exited by itself
}

// app is the one app of a simulation, with what its launches have seen.
type app struct {
	moments [moments]chan struct{} // heard only by whoever is waiting

	mu     sync.Mutex // guards the rest, and the runs
	runs   []*run
	starts int           // of servers
	awake  time.Duration // of servers that have ended
}

// simulate runs a test on a node with one instance of an app, which is asleep and has one schedule.
func simulate(t *testing.T, idle, schedule string, test func(*testing.T, *fakenode.Node, *app)) {
	a := new(app)
	fakenode.Config{Program: a.main}.Run(t, func(t *testing.T, n *fakenode.Node) {
		for i := range a.moments {
			a.moments[i] = make(chan struct{})
		}
		const appName = name.App("app")
		n.App(string(appName), fmt.Sprintf("sleep.idle = %q", idle), `deploy.settle = "10s"`, fakenode.Sweep(schedule)).Ship()
		n.Run("promote", string(appName), "v1", "--channel", "week", "--no-wake") // Only the channel stable would make an instance.
		check.OK(t, n.Catalog().Update(t.Context(), func(tx *catalog.Tx) error {
			// This id puts an interval a minute past the hour.
			tx.PutInstance(&catalog.Instance{Name: appName.Default(), ID: 60, Channel: "week"})
			return nil
		}))
		test(t, n, a)
	})
}

func (a *app) announce(what moment) {
	select {
	case a.moments[what] <- struct{}{}:
	default:
	}
}

func (a *app) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *app) main(p *fakenode.Process) int {
	if p.Label.Role == lifecycle.RoleJob {
		if !a.work(p, p.Label.Occurrence, func() error { return nil }) {
			return 1
		}
		return 0
	}
	began := time.Now()
	a.update(func() { a.starts++ })
	a.announce(starting)
	// The node keeps polling a data directory for as long as that is empty.
	if err := os.WriteFile(filepath.Join(p.Environment()["DATA_DIR"], "file"), nil, 0o644); err != nil {
		return 1
	}
	p.Sleep(bootTime)
	p.Listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNoContent)
		if occurrence, err := strconv.ParseInt(r.Header.Get("Torpor-Schedule-At"), 10, 64); err == nil {
			a.work(p, occurrence, http.NewResponseController(w).Flush)
		}
	}))
	<-p.Signalled.Done()
	a.announce(stopping)
	p.Sleep(stopTime)
	a.update(func() { a.awake += time.Since(began) })
	return 0
}

// work does the work of an occurrence and then reports it, unless the process is stopped first.
func (a *app) work(p *fakenode.Process, occurrence int64, report func() error) (finished bool) {
	r := &run{occurrence: time.Unix(occurrence, 0), began: time.Now()}
	a.update(func() { a.runs = append(a.runs, r) })
	a.announce(working)
	finished = wait.For(p.Signalled, workTime) == nil && report() == nil
	a.update(func() { r.finished = finished })
	return finished
}
