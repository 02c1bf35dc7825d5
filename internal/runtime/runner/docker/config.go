package docker

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
)

// address returns the variables that tell a container where to listen.
func address(port int, plain bool) []string {
	if port == 0 {
		return nil
	}
	prefix := "TORPOR_"
	if plain {
		prefix = ""
	}
	return []string{prefix + "HOST=0.0.0.0", prefix + "PORT=" + strconv.Itoa(port)}
}

// describe returns the options of the container that runs a spec, without its name, the node's
// labels, and its networks after the first.
func (r *Runner) describe(spec runner.Spec, w wiring) client.ContainerCreateOptions {
	c, attached := spec.Container, spec.Stdio != nil
	config := &container.Config{
		Image: c.Image, User: c.User, WorkingDir: c.WorkingDir, Env: runner.MergeEnv(spec.Env, address(spec.Port, c.PlainAddress)),
		Entrypoint: c.Entrypoint.Argv(), Cmd: spec.Command.Argv(),
		// The image's health check is turned off, because its requests would bypass the gate.
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		OpenStdin:   attached, StdinOnce: attached, AttachStdin: attached,
	}
	host := &container.HostConfig{
		NetworkMode: network.NetworkNone, ExtraHosts: w.ExtraHosts, ShmSize: c.ShmSize, Resources: resources(spec.Limits, c.Devices), Mounts: r.mounts(c.Mounts),
		OomScoreAdj: runner.OOMScore,
		// The node copies the log as it is written, so the engine only has to keep what
		// is printed while no node runs.
		LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": strconv.FormatInt(logs.Share(r.logLimit, c.Launches), 10), "max-file": "2"}},
	}
	applyOptions(c.Options, config, host)
	if spec.Label.Role == lifecycle.RoleServer {
		config.OpenStdin, config.Tty = c.Options.StdinOpen, c.Options.TTY
		publishUDP(c.UDP, config, host)
	} else { // The image's entrypoint is meant for the server, so other roles replace it.
		config.Entrypoint, config.Cmd = config.Cmd, nil
	}
	if attached {
		host.LogConfig = container.LogConfig{Type: "none"}
	}
	slices.Sort(config.Env)
	options := client.ContainerCreateOptions{Config: config, HostConfig: host}
	if len(w.Endpoints) > 0 {
		first := w.Endpoints[0]
		host.NetworkMode = container.NetworkMode(first.Network)
		options.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{first.Network: first.Settings}}
	} else if c.Options.Network == manifest.HostNetwork && !spec.Offline {
		host.NetworkMode = network.NetworkHost
	}
	return options
}

func resources(limits manifest.Limits, devices []string) container.Resources {
	memory := limits.Memory.Bytes()
	all := container.Resources{Memory: memory, MemorySwap: memory, NanoCPUs: int64(limits.CPU * 1e9)}
	if limits.PIDs != 0 {
		all.PidsLimit = new(int64(limits.PIDs))
	}
	for _, device := range devices {
		all.Devices = append(all.Devices, container.DeviceMapping{PathOnHost: device, PathInContainer: device, CgroupPermissions: "rwm"})
	}
	return all
}

func (r *Runner) mounts(wanted []runner.Mount) (all []mount.Mount) {
	for _, m := range wanted {
		made := mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
		// The engine populates only volumes, so use a volume that is bound to the
		// directory. Removing such a volume leaves the directory unchanged. It cannot be read-only.
		if m.Populate && !m.ReadOnly {
			bound := &mount.Driver{Name: "local", Options: map[string]string{"type": "none", "o": "bind", "device": m.Source}}
			made.Type = mount.TypeVolume
			made.Source = ""
			made.VolumeOptions = &mount.VolumeOptions{DriverConfig: bound, Labels: map[string]string{OwnerLabel: r.owner}}
		}
		all = append(all, made)
	}
	return all
}

// fingerprint returns a hash of a container's options. A kept container is
// reused only if its fingerprint matches.
func fingerprint(options client.ContainerCreateOptions, w wiring) (string, error) {
	text, err := json.Marshal(struct {
		client.ContainerCreateOptions
		wiring
	}{options, w})
	return fmt.Sprintf("%x", sha256.Sum256(text)), err
}
