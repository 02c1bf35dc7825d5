package launcher

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/runner"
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
