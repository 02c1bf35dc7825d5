package compose

import (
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

// FindVolumes asks the Docker engine for its volumes, and how they are used. It changes nothing.
func FindVolumes(ctx context.Context, p *Project) ([]Volume, error) {
	volumes, err := p.findVolumes(ctx)
	if err != nil {
		return nil, fault.Unavailable.Errorf("ask Docker for the project's volumes: %w; start it, or set DOCKER_HOST", err)
	}
	return volumes, nil
}

func (p *Project) findVolumes(ctx context.Context) (found []Volume, err error) {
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
	for _, item := range volumes.Items {
		v := Volume{Name: item.Name}
		if item.Driver == "local" && len(item.Options) == 0 {
			v.Dir = item.Mountpoint
		}
		for _, c := range others {
			v.noteUse(c, anonymousName.MatchString(v.Name) && c.Labels[projectLabel] == p.spec.Name)
		}
		found = append(found, v)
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
		if mayWake || c.State == container.StateRunning || c.State == container.StatePaused || c.State == container.StateRestarting {
			v.UsedBy = strings.TrimPrefix(strings.Join(c.Names, ", "), "/")
		}
	}
}
