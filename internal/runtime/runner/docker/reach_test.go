package docker_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func newGuard(t *testing.T) *portguard.Guard {
	own, err := cgroup.Own()
	require.Part(t, err == nil, "cgroup v2")
	guard, err := portguard.Open(name.NewID().String(), own.Group)
	require.Part(t, err == nil, fmt.Sprintf("BPF programs for cgroups (%v)", err))
	t.Cleanup(func() { _ = guard.Close() })
	return guard
}

func TestContainersPortsAreGuarded(t *testing.T) {
	t.Parallel()
	engine := dockertest.Need(t)
	image, guard := appImage(t, engine), newGuard(t)
	always := func(cfg *docker.Config) { cfg.Guard = guard }
	t.Run("from its start", func(t *testing.T) {
		runnertest.GuardsPorts(runnertest.NewInImage(t, image, openWith(engine, always)), manifest.ListenPort)
	})
	t.Run("once it is adopted", func(t *testing.T) {
		var later *portguard.Guard
		runnertest.GuardsWhatItAdopts(runnertest.NewInImage(t, image, openWith(engine, func(cfg *docker.Config) {
			cfg.Guard = later
			later = guard
		})))
	})
}

// The engine is made to name the wrong cgroup driver, as if its settings put containers elsewhere.
func TestContainerIsGuardedWhereverTheEnginePutsIt(t *testing.T) {
	engine := dockertest.Need(t)
	image := appImage(t, engine)
	guard := newGuard(t)
	relay := engine.Relay()
	var asked atomic.Bool
	t.Setenv("DOCKER_HOST", engine.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/info") {
			relay.ServeHTTP(w, r)
			return
		}
		asked.Store(true)
		_, _ = io.WriteString(w, `{"CgroupDriver": "systemd"}`)
	})))
	s := runnertest.NewInImage(t, image, openWith(engine, func(cfg *docker.Config) { cfg.Guard = guard }))
	_, address := s.Serve(runner.Reach{Instance: "db"}, manifest.ListenPort)
	s.ExpectReach(runner.Reach{Instance: "web"}, address, false)
	if !asked.Load() {
		t.Error("the engine was not asked for its driver")
	}
}

func TestContainerIsGuardedBeforeTheEngineHasAnswered(t *testing.T) {
	engine := dockertest.Need(t)
	image := appImage(t, engine)
	guard := newGuard(t)
	relay := engine.Relay()
	var protected atomic.Bool
	relay.ModifyResponse = func(r *http.Response) error {
		container, isStart := strings.CutSuffix(r.Request.URL.Path, "/start")
		if !isStart {
			return nil
		}
		found, err := engine.ContainerInspect(t.Context(), path.Base(container), client.ContainerInspectOptions{})
		if err != nil {
			return err
		}
		group, err := cgroup.Of(found.Container.State.Pid)
		protected.Store(portguard.IsProtected(group))
		return err
	}
	t.Setenv("DOCKER_HOST", engine.Serve(relay))
	s := runnertest.NewInImage(t, image, openWith(engine, func(cfg *docker.Config) { cfg.Guard = guard }))
	s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
	if !protected.Load() {
		t.Error("the container ran with no guard")
	}
}
