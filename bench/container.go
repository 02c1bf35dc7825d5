package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	containerApp = name.App("boxed")
	// containerShare is the fraction of the usual samples that a container gets, as each takes about a second.
	containerShare = 5
)

func containerWake(ctx context.Context, l *lab, opts options) (_ report, err error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	bare, err := newBareContainer(ctx, binary)
	defer func() { err = errors.Join(err, bare.remove()) }()
	if err != nil {
		return report{}, err
	}
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	dir := filepath.Join(n.Dir, string(containerApp))
	settings := fmt.Appendf(nil, "name = %q\nimage = %q\ndeploy.settle = '0s'\n", containerApp, bare.image)
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "torpor.toml"), settings, 0o644)); err != nil {
		return report{}, err
	}
	_, err = n.Run("deploy", dir)
	defer func() {
		_, failure := n.Run("app", "rm", string(containerApp), "--delete-data", "--yes")
		err = errors.Join(err, failure, n.Stop())
	}()
	if err := errors.Join(err, n.sleep(ctx, containerApp.Default())); err != nil {
		return report{}, err
	}
	var wakes, starts series
	for range max(opts.samples/containerShare, 1) {
		woke, err := timeWake(ctx, n, containerApp.Default())
		started, failure := bare.timeStart(ctx)
		if err := errors.Join(err, failure); err != nil {
			return report{}, err
		}
		wakes, starts = append(wakes, woke.Seconds()*1e3), append(starts, started.Seconds()*1e3)
	}
	return report{
		baseline: "bare start",
		measures: []measure{compare("first byte, median", milliseconds, wakes.median(), starts.median()).atMostOver(15)},
		method:   fmt.Sprintf("%d interleaved samples of each; the bare container is on a bridge of its own, and is polled every %s.", len(wakes), pollEvery),
	}, nil
}

// bareContainer is a server that is started with the Engine API alone.
type bareContainer struct {
	engine *client.Client
	image  string
	name   string // name is the name of both the container and its network.
}

func newBareContainer(ctx context.Context, binary string) (b bareContainer, err error) {
	b.name = "torpor-bench-" + name.NewID().String()
	b.image = "torpor-test.invalid/" + b.name
	if b.engine, err = client.New(client.FromEnv); err != nil {
		return b, err
	}
	image := dockertest.Image{Programs: []string{binary}, Changes: []string{fmt.Sprintf("CMD [%q]", binary), "ENV HOST=0.0.0.0 PORT=8080"}}
	if err := dockertest.Import(ctx, b.engine, b.image, image); err != nil {
		return b, fmt.Errorf("it needs a Docker engine: %w", err)
	}
	if _, err := b.engine.NetworkCreate(ctx, b.name, client.NetworkCreateOptions{}); err != nil {
		return b, err
	}
	_, err = b.engine.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name: b.name, Image: b.image, HostConfig: &container.HostConfig{NetworkMode: container.NetworkMode(b.name)},
	})
	return b, err
}

// timeStart times the container from the call that starts it to its first response, and then stops it.
func (b bareContainer) timeStart(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if err := wait.For(ctx, quiet); err != nil {
		return 0, err
	}
	began := time.Now()
	if _, err := b.engine.ContainerStart(ctx, b.name, client.ContainerStartOptions{}); err != nil {
		return 0, err
	}
	found, err := b.engine.ContainerInspect(ctx, b.name, client.ContainerInspectOptions{})
	if err != nil {
		return 0, err
	}
	address := found.Container.NetworkSettings.Networks[b.name].IPAddress.String() + ":8080"
	for {
		if answered, err := firstByte(ctx, address, "localhost"); err == nil {
			_, err = b.engine.ContainerStop(ctx, b.name, client.ContainerStopOptions{})
			return answered.Sub(began), err
		}
		if err := wait.For(ctx, pollEvery); err != nil {
			return 0, err
		}
	}
}

// remove removes the container and the network, if they were created.
func (b bareContainer) remove() error {
	if b.engine == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	_, _ = b.engine.ContainerRemove(ctx, b.name, client.ContainerRemoveOptions{Force: true})
	_, _ = b.engine.NetworkRemove(ctx, b.name, client.NetworkRemoveOptions{})
	_, _ = b.engine.ImageRemove(ctx, b.image, client.ImageRemoveOptions{Force: true})
	return b.engine.Close()
}
