package compose

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
)

const (
	engineTimeout = 30 * time.Second

	projectLabel = "com.docker.compose.project"
	serviceLabel = "com.docker.compose.service"
)

// anonymousName matches the names that the engine gives anonymous volumes.
// Older engines give such a volume no label.
var anonymousName = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Engine is what the Docker engine on this machine has of a project's data. Its methods may be called on nil.
type Engine struct {
	Volumes []Volume
	// Writers names the running container of the project's that can write to each bound path.
	Writers map[string]string
}

// Volume is a volume in the Docker engine.
type Volume struct {
	Name   string
	Dir    string // Dir is empty unless the volume is a plain directory on this machine.
	UsedBy string // UsedBy names a running container that mounts the volume, if there is one.
	// Service and Target say where an anonymous volume was mounted.
	Service, Target string
}

func (e *Engine) volumes() []Volume { return cmp.Or(e, new(Engine)).Volumes }

func (e *Engine) has(volume string) bool {
	return slices.ContainsFunc(e.volumes(), func(v Volume) bool { return v.Name == volume })
}

func (e *Engine) writerOf(path string) string { return cmp.Or(e, new(Engine)).Writers[path] }

// AskEngine asks the Docker engine for its volumes, and how they are used. It changes nothing.
func AskEngine(ctx context.Context, p *Project) (*Engine, error) {
	found, err := p.askEngine(ctx)
	if err != nil {
		return nil, fault.Unavailable.Errorf("ask Docker for the project's volumes: %w; start it, or set DOCKER_HOST", err)
	}
	return found, nil
}

func (p *Project) askEngine(ctx context.Context) (*Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return nil, err
	}
	defer func() { _ = engine.Close() }()
	volumes, err := engine.VolumeList(ctx, client.VolumeListOptions{})
	if err != nil {
		return nil, err
	}
	containers, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return nil, err
	}
	apps := p.Apps()
	others := slices.DeleteFunc(containers.Items, func(c container.Summary) bool {
		return slices.Contains(apps, name.App(c.Labels[docker.InstanceLabel]))
	})
	found := &Engine{Writers: make(map[string]string)}
	for _, c := range others {
		for _, m := range c.Mounts {
			if m.Type == "bind" && m.RW && isRunning(c) && c.Labels[projectLabel] == p.spec.Name {
				found.Writers[m.Source] = nameOf(c)
			}
		}
	}
	for _, item := range volumes.Items {
		v := Volume{Name: item.Name}
		if item.Driver == "local" && len(item.Options) == 0 {
			v.Dir = item.Mountpoint
		}
		for _, c := range others {
			v.noteUse(c, anonymousName.MatchString(v.Name) && c.Labels[projectLabel] == p.spec.Name)
		}
		found.Volumes = append(found.Volumes, v)
	}
	return found, nil
}

// noteUse records that a container uses the volume. If placed is true, it also
// records where the volume is mounted.
func (v *Volume) noteUse(c container.Summary, placed bool) {
	for _, m := range c.Mounts {
		if bound := v.Dir != "" && manifest.Place(v.Dir).Contains(m.Source); m.Name != v.Name && !bound {
			continue
		}
		if placed {
			v.Service, v.Target = c.Labels[serviceLabel], m.Destination
		}
		_, mayWake := c.Labels[docker.InstanceLabel]
		if mayWake || isRunning(c) {
			v.UsedBy = nameOf(c)
		}
	}
}

func isRunning(c container.Summary) bool {
	return c.State == container.StateRunning || c.State == container.StatePaused || c.State == container.StateRestarting
}

func nameOf(c container.Summary) string { return strings.TrimPrefix(strings.Join(c.Names, ", "), "/") }
