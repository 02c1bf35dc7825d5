package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// threeServices is a web server that depends on a database and a cache. Its argument is the image of all three.
const threeServices = `
services:
  web: {image: %[1]q, ports: ["127.0.0.1::8080"], depends_on: [db, cache], x-torpor: {deploy.settle: 0s}}
  db: {image: %[1]q, expose: [8080], volumes: ["data:/db"], x-torpor: {deploy.settle: 0s}}
  cache: {image: %[1]q, expose: [8080], x-torpor: {deploy.settle: 0s}}
volumes: {data: {}}
`

func composeProject(ctx context.Context, l *lab, opts options) (_ report, err error) {
	command := dockertest.ComposeCommand(ctx)
	if command == nil {
		return report{measures: []measure{notMeasured("first byte, median")}, method: "This needs Docker Compose."}, nil
	}
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	bare, err := newBareContainer(ctx, binary) // This makes the image.
	defer func() { err = errors.Join(err, bare.remove()) }()
	if err != nil {
		return report{}, err
	}
	docker := dockerProject{command: command, engine: bare.engine, dir: filepath.Join(l.dir, bare.name)}
	file := fmt.Appendf(nil, threeServices, bare.image)
	if err := errors.Join(os.Mkdir(docker.dir, 0o755), os.WriteFile(filepath.Join(docker.dir, "compose.yaml"), file, 0o644)); err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	defer func() {
		_, failure := n.Run("compose", "down", docker.dir, "--delete-data", "--yes")
		err = errors.Join(err, failure, n.Stop(), docker.run(context.Background(), "down", "--volumes", "--timeout", "0"))
	}()
	web := name.App(bare.name + "-web").Default()
	_, err = n.Run("compose", docker.dir)
	if err := errors.Join(err, n.sleep(ctx, web), docker.run(ctx, "up", "--no-start")); err != nil {
		return report{}, err
	}
	var wakes, starts, runs, ups series
	for range max(opts.samples/containerShare, 1) {
		woke, err := timeWake(ctx, n, web)
		started, up, failure := docker.timeStartAndUp(ctx)
		began := time.Now()
		printed, refusal := n.Run("compose", docker.dir)
		ran := time.Since(began)
		if err := errors.Join(err, failure, refusal); err != nil {
			return report{}, err
		}
		if !strings.HasPrefix(printed, "unchanged") {
			return report{}, fmt.Errorf("an unchanged project was deployed: %s", printed)
		}
		wakes, starts = append(wakes, woke.Seconds()*1e3), append(starts, started.Seconds()*1e3)
		runs, ups = append(runs, ran.Seconds()*1e3), append(ups, up.Seconds()*1e3)
	}
	return report{
		baseline: strings.Join(command, " "),
		measures: []measure{
			compareMedians("first byte", milliseconds, wakes, starts).ratioAtMost(1.2),
			compareMedians("a run that changes nothing", milliseconds, runs, ups).atMost(1000),
		},
		method: fmt.Sprintf("Three services, one of which depends on the other two. %d interleaved samples of each.\n"+
			"The baselines are `start`, with the web server polled every %s, and `up --detach`.", len(wakes), pollEvery),
	}, nil
}

// dockerProject is a project under Docker's own Compose, named for its directory.
type dockerProject struct {
	command []string
	engine  *client.Client
	dir     string
}

func (p dockerProject) run(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.command[0], slices.Concat(p.command[1:], args)...)
	cmd.Dir = p.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// timeStartAndUp times `start` to the web server's first response, and then an `up` that has nothing to do. It then stops the project.
func (p dockerProject) timeStartAndUp(ctx context.Context) (start, up time.Duration, err error) {
	if err := wait.For(ctx, quiet); err != nil {
		return 0, 0, err
	}
	began, started := time.Now(), make(chan error, 1)
	go func() { started <- p.run(ctx, "start") }()
	answered, err := p.awaitFirstByte(ctx)
	if err := errors.Join(err, <-started); err != nil {
		return 0, 0, err
	}
	upBegan := time.Now()
	err = p.run(ctx, "up", "--detach")
	up = time.Since(upBegan)
	return answered.Sub(began), up, errors.Join(err, p.run(ctx, "stop"))
}

// awaitFirstByte waits for the engine to report the web server's start, so that no polling slows the engine down before then.
func (p dockerProject) awaitFirstByte(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	project := filepath.Base(p.dir)
	starts := p.engine.Events(ctx, client.EventsListOptions{
		Filters: client.Filters{}.Add("event", "start").Add("label", "com.docker.compose.project="+project, "com.docker.compose.service=web"),
	})
	var id string
	select {
	case event := <-starts.Messages:
		id = event.Actor.ID
	case err := <-starts.Err:
		return time.Time{}, err
	}
	found, err := p.engine.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return time.Time{}, err
	}
	address := found.Container.NetworkSettings.Networks[project+"_default"].IPAddress.String() + ":8080"
	for {
		if answered, err := firstByte(ctx, address, "localhost"); err == nil {
			return answered, nil
		}
		if err := wait.For(ctx, pollEvery); err != nil {
			return time.Time{}, err
		}
	}
}
