package docker_test

import (
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
)

func TestMain(m *testing.M) {
	runnertest.App()
	m.Run()
}

func TestContract(t *testing.T) {
	engine := dockertest.Need(t)
	runnertest.RunInImage(t, appImage(t, engine), openOn(engine))
}

func appImage(t *testing.T, engine dockertest.Engine) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return engine.Make(dockertest.Image{Programs: []string{"/bin/sh", self}})
}

func openOn(engine dockertest.Engine) runnertest.Open {
	return openWith(engine, func(*docker.Config) {})
}

// openWith calls adjust before it opens each runner.
func openWith(engine dockertest.Engine, adjust func(*docker.Config)) runnertest.Open {
	return func(t *testing.T) func() runner.Runner {
		cfg := docker.Config{Dir: t.TempDir(), Node: name.NewID()}
		var current *docker.Runner
		end := func() {
			if current != nil {
				_ = current.Close() // Clear sees to what it leaves.
			}
		}
		t.Cleanup(func() {
			end()
			engine.Clear(cfg.Node.String())
		})
		return func() runner.Runner {
			end()
			adjust(&cfg)
			var err error
			if current, err = docker.Open(cfg); err != nil {
				t.Fatal(err)
			}
			return current
		}
	}
}
