package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestComposePrintsManifestsWithNoNodeAndNoSecrets(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	a := n.project("My Shop", tree{".env": "PASSWORD=hunter2\n", "compose.yaml": `
services:
  web: {build: ., ports: ["8000:80"], depends_on: [db], privileged: true}
  db: {image: "postgres:17", environment: {POSTGRES_PASSWORD: $PASSWORD}}
`})
	a.writeAll(tree{"Dockerfile": "FROM scratch\n"})
	printed := n.run("compose", a.dir, "--print")
	check.Contains(t, printed, "myshop-web", "POSTGRES_PASSWORD")
	check.Lacks(t, printed, "hunter2")

	document := n.run("compose", filepath.Join(a.dir, "compose.yaml"), "--print", "--json")
	check.Lacks(t, document, "hunter2")
	for _, app := range check.Decode[compose.Plan](t, document).Apps {
		check.Contains(t, n.run("check", check.Write(t, t.TempDir(), manifest.File, app.Text)), "is valid, for the app "+string(app.Name))
	}
	check.Equal(t, "a manifest was written", check.Exists(filepath.Join(a.dir, manifest.File)), false)
}

func TestComposeSaysWhatIsWrongAndDeploysNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	check.Contains(t, n.exits(2, "compose", t.TempDir()), "there is no compose.yaml")
	check.Contains(t, n.exits(2, "compose", "--fresh", "--adopt-volumes"), "not both")
	for services, want := range map[string]string{
		`a: {image: i, depends_on: [b]}, b: {image: i, depends_on: [a]}`: "cycle",
		`a: {image: i}, b: {image: i, stop_signal: SIGNOPE}`:             "stop.signal",
		`a: {image: i}, b: {image: i, volumes: ["/srv:/d"]}`:             "--allow-mount /srv",
		`a: {image: i}, b: {build: .}`:                                   "Dockerfile",
	} {
		check.Contains(t, n.exits(2, "compose", "--fresh", check.Write(t, t.TempDir(), "compose.yaml", "services: {"+services+"}")), want)
	}
	check.Equal(t, "instances", len(n.instances()), 0)

	several := `services: {a: {image: i, pid: host, privileged: true}, b: {image: i, runtime: kata, network_mode: host}}`
	check.Contains(t, n.exits(2, "compose", "--fresh", check.Write(t, t.TempDir(), "compose.yaml", several)),
		"a: pid: cannot be honoured", "b: runtime: cannot be honoured", "--allow-power privileged", "--allow-power host_network", "--ignore a.pid")

	n.deploy("shop-web")
	check.Contains(t, n.exits(1, "compose", "--fresh", check.Write(t, t.TempDir(), "compose.yaml", "{name: shop, services: {web: {image: i}}}")), "did not make")
}

const notesProject = `
services:
  web:
    build: .
    command: [%q, %q]
    ports: ["8000:3000"]
    environment: {DATABASE_URL: "postgres://postgres@db/postgres"}
    depends_on: {db: {condition: service_healthy}}
  db:
    image: %s
    volumes: ["data:/var/lib/pg"]
    stop_signal: SIGINT
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]}
volumes:
  data:
`

func TestComposedAppAndPostgresSleepAndWakeInOrder(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	postgres := dockertest.Postgres(t)
	notes, psql := filepath.Join(t.TempDir(), "notes"), filepath.Join(filepath.Dir(postgres.Programs[1]), "psql")
	check.OK(t, rig.Build(t.Context(), "e2e/testdata/notes", notes, "-race=false"))
	project := n.project("shop", tree{
		"compose.yaml": fmt.Sprintf(notesProject, notes, psql, n.engine.Make(postgres)),
		"Dockerfile":   "FROM " + n.engine.Make(dockertest.Image{Programs: []string{notes, psql}, Trees: []string{"/etc/passwd"}}) + "\nCOPY . /src\n",
		manifest.File:  "not a manifest",
	})
	check.Contains(t, n.run("compose", project.dir, "--idle", "1s"), "shop-db v1 is deployed", "shop-web v1 is deployed")
	check.Equal(t, "the project's own manifest", project.source(manifest.File), "not a manifest")

	web, db := n.app("shop-web"), n.app("shop-db")
	web.awaitPhase(lifecycle.PhaseAsleep)
	db.awaitPhase(lifecycle.PhaseAsleep)
	check.Equal(t, "containers", len(n.states()), 2)
	for _, state := range n.states() {
		check.Equal(t, "state", state, container.StateExited)
	}

	n.run("autosleep", "off")
	check.Equal(t, "notes", strings.TrimSpace(served(t, web.post("/", "one")).body), "one")
	check.Equal(t, "the database woke first", db.lastEvent().At.Before(web.lastEvent().At), true)

	set := n.begin("env", "set", "shop-db", "KEY=1")
	eventually(t, "the database has swapped", func() bool {
		if servers := n.runningOn("/var/lib/pg"); servers > 1 {
			t.Errorf("%d servers run on one directory", servers)
		}
		return strings.Contains(db.history(), "swap")
	})
	check.Equal(t, "env set's status", set().Status, 0)
	check.Equal(t, "swap", db.lastEvent().Detail, "hold")
	check.Equal(t, "notes", strings.TrimSpace(served(t, web.post("/", "two")).body), "one two")
}

// runningOn counts the node's running containers that have a mount at a path.
func (n dockerNode) runningOn(target string) (count int) {
	for _, c := range n.engine.Containers(n.id()) {
		if c.State == container.StateRunning && slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return m.Destination == target }) {
			count++
		}
	}
	return count
}

func TestComposeAdoptsAVolumeOnlyWhenToldAndThenKeepsIt(t *testing.T) {
	t.Parallel()
	engine, volume := dockertest.Need(t), "torpor-test-"+name.NewID().String()
	made, err := engine.VolumeCreate(t.Context(), client.VolumeCreateOptions{Name: volume})
	check.OK(t, err)
	t.Cleanup(func() { _, _ = engine.VolumeRemove(context.Background(), volume, client.VolumeRemoveOptions{}) })
	check.Write(t, made.Volume.Mountpoint, "row", "kept")
	n := startDockerNode(t, "--allow-mount", made.Volume.Mountpoint)
	dir := n.project("shop", tree{"compose.yaml": fmt.Sprintf(
		`{services: {web: {image: %q, ports: ["3000"], environment: {PORT: 3000, DATA_DIR: /data}, volumes: ["data:/db"]}}, volumes: {data: {name: %s}}}`, n.image, volume)}).dir
	check.Contains(t, n.exits(2, "compose", dir), volume, "--adopt-volumes", "--fresh")

	user, err := engine.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		Config:     &container.Config{Image: n.image, Cmd: []string{"/bin/cat"}, OpenStdin: true},
		HostConfig: &container.HostConfig{Binds: []string{volume + ":/db"}, NetworkMode: "none"},
	})
	check.OK(t, err)
	remove := func() {
		_, _ = engine.ContainerRemove(context.Background(), user.ID, client.ContainerRemoveOptions{Force: true})
	}
	t.Cleanup(remove)
	_, err = engine.ContainerStart(t.Context(), user.ID, client.ContainerStartOptions{})
	check.OK(t, err)
	check.Contains(t, n.exits(2, "compose", dir, "--adopt-volumes"), "in use", "Nothing was deployed")
	remove()

	n.run("compose", dir, "--adopt-volumes")
	check.Contains(t, n.exits(2, "compose", dir, "--fresh"), "since an earlier run")
	check.Equal(t, "project", check.Decode[struct{ Project string }](t, n.run("compose", dir, "--json")).Project, "shop")
	check.Equal(t, "data", n.run("exec", "shop-web", "--", "/bin/cat", "/db/row"), "kept")
	n.run("sleep", "shop-web")
	check.Contains(t, n.exits(2, "compose", dir, "--name", "other", "--adopt-volumes"), "in use", "shop-web")
}

func TestComposeFindsTheAnonymousVolumeOfAProjectsContainer(t *testing.T) {
	t.Parallel()
	n, project := startDockerNode(t), "p"+name.NewID().String()
	old, err := n.engine.ContainerCreate(t.Context(), client.ContainerCreateOptions{Config: &container.Config{
		Image: n.image, Volumes: map[string]struct{}{"/db": {}},
		Labels: map[string]string{"com.docker.compose.project": project, "com.docker.compose.service": "web"},
	}})
	check.OK(t, err)
	t.Cleanup(func() {
		_, _ = n.engine.ContainerRemove(context.Background(), old.ID, client.ContainerRemoveOptions{RemoveVolumes: true})
	})
	dir := n.project(project, tree{"compose.yaml": fmt.Sprintf(`{services: {web: {image: %q, ports: ["3000"]}}}`, n.image)}).dir
	check.Contains(t, n.exits(2, "compose", dir), "--adopt-volumes", "--fresh")
}
