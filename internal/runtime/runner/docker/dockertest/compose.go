package dockertest

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

// ComposeCommand returns the command that runs Docker's own Compose on this machine, or nil if it has none.
func ComposeCommand(ctx context.Context) []string {
	for _, command := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		if exec.CommandContext(ctx, command[0], append(command[1:], "version")...).Run() == nil {
			return command
		}
	}
	return nil
}

// Project is a project under Docker's own Compose.
type Project struct {
	engine    Engine
	command   []string
	dir, name string
}

// Compose returns the project in a directory, or skips the test. The test must call [Project.Down], unless it fails.
func Compose(t testing.TB, dir, name string) Project {
	t.Helper()
	p := Project{engine: Need(t), command: ComposeCommand(t.Context()), dir: dir, name: name}
	require.Part(t, p.command != nil, "Docker Compose")
	t.Cleanup(func() {
		if t.Failed() {
			p.Down()
		}
	})
	return p
}

// Run runs one of Compose's commands.
func (p Project) Run(args ...string) {
	p.engine.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*waitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.command[0], slices.Concat(p.command[1:], []string{"--project-name", p.name}, args)...)
	cmd.Dir = p.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		p.engine.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// Down removes the project's containers, networks and volumes, and the images that it has built.
func (p Project) Down() {
	p.engine.t.Helper()
	p.Run("down", "--volumes", "--timeout", "0")
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	images, err := p.engine.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", p.name+"*")})
	p.engine.check(err)
	for _, image := range images.Items {
		for _, tag := range image.RepoTags {
			_, err := p.engine.ImageRemove(ctx, tag, client.ImageRemoveOptions{PruneChildren: true})
			p.engine.check(err)
		}
	}
}

// Address returns where a service's port is published. It reports false if the service does not run.
func (p Project) Address(service string, port uint16) (string, bool) {
	p.engine.t.Helper()
	own := client.Filters{}.Add("label", "com.docker.compose.project="+p.name, "com.docker.compose.service="+service)
	found, err := p.engine.ContainerList(p.engine.t.Context(), client.ContainerListOptions{Filters: own})
	p.engine.check(err)
	for _, c := range found.Items {
		for _, published := range c.Ports {
			if published.PrivatePort == port && published.PublicPort != 0 {
				return fmt.Sprintf("%s:%d", published.IP, published.PublicPort), true
			}
		}
	}
	return "", false
}
