package docker_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
)

func TestFloodThatNobodyDrainsStopsAtItsShare(t *testing.T) {
	const limit = 4 << 20
	engine := dockertest.Need(t)
	var dir string
	s := runnertest.NewInImage(t, appImage(t, engine), openWith(engine, func(cfg *docker.Config) {
		cfg.LogLimit = limit
		dir = cfg.Dir
	}))
	l := s.Start(s.Spec(`line=$(printf %01023d 0); while :; do echo $line; done`, ""))
	waiting := func() int64 {
		info, err := os.Stat(filepath.Join(dir, "launches", l.Label().ID.String(), "output"))
		s.Check(err)
		return info.Size()
	}
	s.Await("a full spool", func() bool { return waiting() >= limit/32 })
	time.Sleep(500 * time.Millisecond) // Unchecked, it would copy many megabytes.
	full := waiting()
	if full > limit/8 {
		t.Errorf("%d bytes of output are waiting", full)
	}
	s.Await("more, once it is drained", func() bool {
		s.Check(l.CopyOutput(func(time.Time, []string) {}))
		return waiting() > 2*full
	})
}
