package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// dockerNode is a node whose containers, network and images go when the test ends.
type dockerNode struct {
	*node
	engine dockertest.Engine
	image  string // an image that has the test app and a shell
}

func startDockerNode(t *testing.T, flags ...string) dockerNode {
	t.Helper()
	engine := dockertest.Need(t)
	image := engine.Make(dockertest.Image{
		Programs: []string{"/bin/sh", "/bin/cat", testApp}, Changes: []string{fmt.Sprintf("CMD [%q]", testApp), "EXPOSE 3000"},
	})
	var id string
	t.Cleanup(func() { engine.Clear(id) }) // This runs after the node has stopped.
	n := dockerNode{node: newNode(t, flags...), engine: engine, image: image}
	n.Flags = append(n.Flags, "--allow-mount", filepath.Join(n.Dir, "switches"))
	n.start()
	id = n.id()
	return n
}

// id returns the node's id, which begins the name of its launches' directory.
func (n dockerNode) id() string {
	entries, err := os.ReadDir(filepath.Join(n.State(), "run"))
	check.OK(n.t, err)
	id, _, _ := strings.Cut(entries[0].Name(), "-")
	return id
}

// container returns the test app in the node's image, not yet deployed. A setting may name another image.
func (n dockerNode) container(appName string, settings ...string) *app {
	a := n.app(appName)
	a.inImage = !strings.HasPrefix(strings.Join(settings, ""), "image")
	if a.inImage && !strings.HasPrefix(strings.Join(settings, ""), "dockerfile") {
		settings = append(settings, fmt.Sprintf("image = %q", n.image))
	}
	a.configure(append(settings, "command = []", "plain_env = true", fmt.Sprintf("mount = [{ source = %q, read_only = true }]", a.switches))...)
	return a
}

// states returns the state of each of the node's containers, by the container's id.
func (n dockerNode) states() map[string]container.ContainerState {
	states := make(map[string]container.ContainerState)
	for _, c := range n.engine.Containers(n.id()) {
		states[c.ID] = c.State
		if len(c.Ports) > 0 && c.Ports[0].PublicPort != 0 {
			n.t.Errorf("%s publishes %v", c.Names, c.Ports)
		}
	}
	return states
}

func TestContainerIsKeptWhileItSleepsAndMadeAgainIfItIsRemoved(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.container("blog")
	a.deploy()
	a.assertSees(map[string]string{"DATA_DIR": "/data", "HOST": "0.0.0.0", "PORT": "3000"})
	awake := n.states()
	a.order("sleep")
	asleep := n.states()
	check.Equal(t, "containers", len(asleep), 1)
	a.assertServes("v1")
	check.Equal(t, "containers after a wake", n.states(), awake)

	a.order("sleep")
	for id, state := range asleep {
		check.Equal(t, "state", state, container.StateExited)
		_, err := n.engine.ContainerRemove(t.Context(), id, client.ContainerRemoveOptions{})
		check.OK(t, err)
	}
	a.assertServes("v1")
	a.assertStory("start v1, exit v1, start v1, exit v1, start v1")

	n.run("app", "rm", "blog", "--delete-data", "--yes")
	check.Equal(t, "containers", len(n.states()), 0)
	check.Equal(t, "tags", n.engine.Tags(n.id()), nil)
	eventually(t, "no volume is left", func() bool {
		volumes, err := n.engine.VolumeList(t.Context(), client.VolumeListOptions{})
		check.OK(t, err)
		return !slices.ContainsFunc(volumes.Items, func(v volume.Volume) bool { return strings.HasPrefix(v.Labels[docker.OwnerLabel], n.id()) })
	})
}

func TestContainerOutlivesItsNodeAndLosesNoLine(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.container("blog")
	a.deploy()
	for round, line := range []string{"before", "after"} {
		// The last line that was copied before a kill may be repeated.
		for _, text := range []string{line, fmt.Sprint("filler-", round)} {
			served(t, a.visit("/say?text="+text))
			eventually(t, "it is logged", func() bool { return strings.Contains(n.run("logs", "blog"), text) })
		}
		n.kill()
		n.start()
	}
	check.Equal(t, "times logged", strings.Count(n.run("logs", "blog"), "before"), 1)
	a.assertStory("start v1")
}

func TestContainersSwapAndRunSideLaunches(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.container("blog", `ready = { check = "command", command = "test -S $TORPOR_CONTROL_SOCKET" }`, `user = "1234"`, `limits.memory = "256MiB"`)
	a.deploy()
	check.Equal(t, "uid", served(t, a.visit("/uid")).body, "1234")
	a.deploy()
	a.assertServes("v2")
	check.Equal(t, "overlap", a.await("mixed", 1).detail, "start beside v1")

	n.container("blog", migrating()).deploy()
	a.assertServes("v3")
	check.Equal(t, "migrations", a.story("migrate"), "migrate v3")
	check.Equal(t, "overlaps", a.count("mixed"), 1)

	result := n.Try("typed", "exec", "blog", "--", "/bin/sh", "-c", "/bin/cat; echo $TORPOR_RELEASE >&2; exit 7")
	check.Equal(t, "exec", fmt.Sprintln(result.Stdout, strings.TrimSpace(result.Stderr), result.Status), "typed v3 7\n")
}

func TestDockerfileIsBuiltAndAFailedBuildChangesNothing(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.container("blog", `dockerfile = "Dockerfile"`)
	check.Write(t, a.dir, "Dockerfile", "FROM "+n.image+"\r\nCOPY . /src\r\nRUN test -e /src/wanted && test ! -e /src/unwanted\r\nENV BUILT=yes\r\nVOLUME /var/db\r\n")
	check.Write(t, a.dir, ".dockerignore", "unwanted\r\n")
	check.Write(t, a.dir, "wanted", "")
	check.Write(t, a.dir, "unwanted", "")
	a.deploy()
	a.assertSees(map[string]string{"BUILT": "yes"})
	n.run("exec", "blog", "--", "/bin/sh", "-c", "echo > /var/db/row")
	check.Equal(t, "the volume is in the data directory", check.Exists(filepath.Join(a.dataDir(), "image-volumes/var-db/row")), true)

	check.Write(t, a.dir, "Dockerfile", "FROM "+n.image+"\nRUN echo no good; exit 1\n")
	check.Contains(t, n.exits(1, "deploy", a.dir), "no good", "the build failed", "nothing was changed")
	check.Write(t, a.dir, "Dockerfile", "FROM "+n.image+"\nCOPPY . /src\n")
	check.Contains(t, n.exits(2, "deploy", a.dir), "Dockerfile, line 2: unknown instruction: COPPY", "nothing was changed")
	check.Contains(t, n.exits(1, "deploy", n.container("blog", `image = "127.0.0.1:1/missing"`).dir), "could not be pulled", "docker login", "nothing was changed")
	a.assertServes("v1")
}

func TestNodeWithNoEngineSaysSoAndRunsProcesses(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Env = []string{"DOCKER_HOST=unix://" + filepath.Join(n.Dir, "missing.sock")}
	n.start()
	check.Contains(t, n.exits(1, "deploy", n.app("boxed", `image = "web"`).dir), "the Docker engine cannot be reached", "DOCKER_HOST")
	n.deploy("blog").assertServes("v1")
}

func TestContainerFindsItsDatabaseByNameAndAProcessByItsVariables(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	postgres := dockertest.Postgres(t)
	psql := postgres.Programs[4]
	postgres.Programs = append(postgres.Programs, testApp, needProgram(t, "curl"))
	image := n.engine.Make(postgres)
	db := n.app("db", fmt.Sprintf("image = %q", image), "command = []", "public = false", `listen = "none"`, `sleep.idle = "1h"`, `stop.signal = "INT"`)
	db.deploy()
	n.deploy("api")
	n.container("client", fmt.Sprintf("image = %q", image), `needs = ["db", "api"]`, fmt.Sprintf("entrypoint = [%q]", testApp), "port = 80").deploy()
	n.deploy("tool", `needs = ["db"]`)
	for _, instance := range []string{"client", "tool", "db"} {
		n.run("sleep", instance)
	}
	n.run("exec", "client", "--", psql, "-h", "db", "-U", "postgres", "-c", "create table notes as select 'kept'")
	n.run("env", "set", "db", "KEY=1")
	check.Equal(t, "the database's swap", db.status().Swap.Mode, rollout.Hold)
	check.Contains(t, n.run("exec", "tool", "--", "sh", "-c", psql+" -h $DB_HOST -p $DB_PORT -U postgres -c 'table notes'"), "kept")
	check.Equal(t, "answer", n.run("exec", "client", "--", "/bin/sh", "-c", "/usr/bin/curl -s http://api:$API_PORT $API_URL"), "apiapi")
	check.Equal(t, "phase", db.status().Phase, lifecycle.PhaseAwake)
}

func TestContainerShakesHandsAndGetsItsDevicesAndSharedMemory(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t, "--allow-mount", "/dev/full")
	a := n.container("blog", shakesHands, `shm_size = "3MiB"`, `devices = ["/dev/full"]`)
	a.deploy()
	check.Contains(t, n.run("exec", "blog", "--", "/bin/cat", "/proc/mounts"), "size=3072k")
	for _, c := range n.engine.Containers(n.id()) {
		found, err := n.engine.ContainerInspect(t.Context(), c.ID, client.ContainerInspectOptions{})
		check.OK(t, err)
		check.Equal(t, "device", found.Container.HostConfig.Devices[0].PathOnHost, "/dev/full")
	}
	a.setDeadline(2 * time.Hour)
	a.turnOn("busy")
	check.Contains(t, a.refusesSleep(), "handshake")
	a.turnOff("busy")
	a.order("sleep")
	check.Equal(t, "alarms", len(a.timers()), 1)
	check.Contains(t, n.exits(2, "deploy", n.container("blog", `devices = ["/dev/zero"]`).dir), "--allow-mount /dev/zero")
}

func TestSleepersAddressAndNameMayGoToOthers(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a, b := n.container("first"), n.container("second")
	a.deploy()
	own := n.engine.Containers(n.id())[0]
	a.order("sleep")
	_, err := n.engine.ContainerRemove(t.Context(), own.ID, client.ContainerRemoveOptions{RemoveVolumes: true})
	check.OK(t, err)
	namesake, err := n.engine.ContainerCreate(t.Context(), client.ContainerCreateOptions{Name: own.Names[0], Image: n.image})
	check.OK(t, err)
	t.Cleanup(func() {
		_, _ = n.engine.ContainerRemove(context.Background(), namesake.ID, client.ContainerRemoveOptions{Force: true})
	})

	b.deploy() // This container gets the network's first address, which the sleeping one had.
	n.kill()
	n.start()
	check.Equal(t, "answer", served(t, a.visit("/")).body, "first")
	found, err := n.engine.ContainerInspect(t.Context(), namesake.ID, client.ContainerInspectOptions{})
	check.OK(t, err)
	check.Equal(t, "the namesake", found.Container.State.Status, container.StateCreated)
}
