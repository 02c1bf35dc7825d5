package launcher

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

func TestWorkIsWhatReachesALevel(t *testing.T) {
	const ms, span = time.Millisecond, 5 * time.Second
	for _, c := range []struct {
		done runner.Work
		span time.Duration
		cpu  float64 // its limit
		want string
	}{
		{runner.Work{CPU: 240 * ms, IO: 1 << 20}, span, 0, ""},
		{runner.Work{CPU: 250 * ms}, span, 0, "has used 5% of a core for the last 5s"},
		{runner.Work{IO: 5 * 256 << 10}, span, 0, "has read or written 256 KiB a second for the last 5s"},
		{runner.Work{CPU: 100 * ms}, span, 0.02, "has used 2% of a core for the last 5s"},
		{runner.Work{CPU: 10 * ms}, 200 * ms, 0, ""},                // One tick of the kernel's clock.
		{runner.Work{CPU: -time.Second, IO: -1 << 30}, span, 0, ""}, // A process has left, with its counts.
	} {
		if got := describeWork(c.done, c.span, manifest.Limits{CPU: c.cpu}); got != c.want {
			t.Errorf("%+v in %s: got %q, want %q", c.done, c.span, got, c.want)
		}
	}
}

// starved is a launch that gets no time on a core. Each sample takes the next mark of its script, where '#' means busy.
type starved struct {
	runner.Launch
	script string
}

func (s *starved) Work() (runner.Work, error) { return runner.Work{}, nil }

func (s *starved) IsBusy() bool {
	mark := s.script[0]
	s.script = s.script[1:]
	return mark == '#'
}

func starvedLaunch(role lifecycle.Role, script string) *launch {
	p := &launch{running: &starved{script: script}}
	p.Label = runner.Label{Role: role, Name: "mailer"}
	p.Resolved.Release = &catalog.Release{Manifest: new(manifest.Manifest)}
	return p
}

func TestLaunchThatIsSeldomAtRestIsWorkingHoweverLittleItGetsDone(t *testing.T) {
	const waiting = "keeps running, or waiting for a core or the disk"
	for what, c := range map[string]struct {
		server, worker string
		paused         bool
		want           string
	}{
		"idle, which takes few samples": {server: "...", worker: "..."},
		"idle, with slow housekeeping":  {server: "##.##.#.", worker: "..."},
		"starved":                       {server: "########", worker: "...", want: "it " + waiting},
		"starved, and missed twice":     {server: ".###.###", worker: "...", want: "it " + waiting},
		"with a starved worker":         {server: "...", worker: "########", want: "its worker mailer " + waiting},
		"paused for a copy":             {server: "........", worker: "...", paused: true, want: "it " + waiting},
	} {
		t.Run(what, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const span = 5 * time.Second
				server, worker := starvedLaunch(lifecycle.RoleServer, c.server), starvedLaunch(lifecycle.RoleWorker, c.worker)
				server.freezer.forCopy = c.paused
				began := time.Now()
				got, err := findWork(t.Context(), []*launch{server, worker}, span, server.Label.Instance)
				if took := time.Since(began); got != c.want || err != nil || took != span {
					t.Errorf("got %q and %v after %s, want %q after %s", got, err, took, c.want, span)
				}
			})
		})
	}
}
