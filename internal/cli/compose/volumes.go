package compose

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// A named volume is a directory in some app's data. That is the service's own if no other service mounts the
// volume, so that the service's deploys snapshot it, and otherwise the project's. Once it has a place, it stays there.

func (c *conversion) addVolume(v types.ServiceVolumeConfig) {
	config, isDeclared := c.spec.Volumes[v.Source]
	options := cmp.Or(v.Volume, new(types.ServiceVolumeVolume))
	subpath := path.Clean("/" + options.Subpath)
	isLocal := cmp.Or(config.Driver, "local") == "local"
	key := cmp.Or(config.Name, path.Clean(v.Target))
	_, isSettled := c.before.Volumes[key]
	switch device := config.DriverOpts["device"]; {
	case v.Source != "" && !isDeclared:
		c.refusef("", "it mounts the volume %s, which the project does not declare: add it under volumes", v.Source)
	case v.Source == "" && strings.Index(v.Target, ":") == 1:
		c.refusef("", "Compose takes the one letter in %s for a Windows drive: give the volume a longer name", v.Target)
		return
	case isSettled:
	case isLocal && path.IsAbs(device) && slices.Contains(strings.Split(config.DriverOpts["o"], ","), "bind"):
		c.machinePaths = append(c.machinePaths, path.Join(device, subpath))
		c.addPath(path.Join(device, subpath), v.Target, v.ReadOnly)
		return
	case !isLocal || len(config.DriverOpts) > 0:
		c.refuse(Obstacle{Key: "volumes." + v.Source + ".driver", Reason: "a volume here is a plain directory: mount the storage on the node, and bind it"})
	}
	made := mount{Target: v.Target, ReadOnly: v.ReadOnly, Source: c.adopted(key)}
	switch {
	case made.Source != "":
	case v.Source == "":
		made.Source = manifest.VolumeSource(manifest.Place(path.Clean("/" + v.Target)))
	default:
		made.Source, made.NoCopy = c.dirOf(key, v.Source), options.NoCopy
		if owner := c.ownerOf(key, v.Source); owner != c.app.Name {
			made.App = owner
		}
		if bool(config.External) && !isSettled && c.opts.Data != Fresh && c.opts.Records != nil && !c.opts.IsPreview && !c.opts.Engine.has(key) {
			c.refusef("", "the volume %s is external, and this machine's Docker does not have it: give --fresh to start with it empty", key)
		}
	}
	made.Source = path.Join(made.Source, subpath)
	c.doc.Mounts = append(c.doc.Mounts, made)
}

// dirOf returns a named volume's path in its owner's data. That stays the same if the file comes to call the volume otherwise.
func (c *conversion) dirOf(key, source string) string {
	if c.record.Dirs[key] == "" {
		dir := "volumes/" + source
		for slices.Contains(slices.Collect(maps.Values(c.record.Dirs)), dir) {
			dir += "-new"
		}
		c.record.Dirs[key] = dir
	}
	return c.record.Dirs[key]
}

// earlierOwners returns where the service's volumes were at the last run.
func (c *conversion) earlierOwners() map[string]name.App {
	owners := make(map[string]name.App)
	maps.Copy(owners, c.before.Owners)
	for key, adopted := range c.before.Volumes {
		if c.before.Project == "" && adopted == "" && !path.IsAbs(key) {
			owners[key] = c.app.Name
		}
	}
	return owners
}

// ownerOf returns the app whose data has a named volume. key is the engine's name for it, and source the file's.
func (c *conversion) ownerOf(key, source string) name.App {
	users := slices.DeleteFunc(slices.Clone(c.ordered), func(service string) bool {
		return !slices.ContainsFunc(c.spec.Services[service].Volumes, func(v types.ServiceVolumeConfig) bool { return v.Source == source })
	})
	shared := c.record.Owners[key]
	if _, exists := c.opts.Records[shared]; !exists && !c.earlier.IsRemoved && !c.isInFile(shared) {
		shared = "" // Its app has been removed.
	}
	for _, service := range users {
		shared = cmp.Or(shared, c.services[service].earlierOwners()[key])
	}
	if len(users) > 1 {
		shared = cmp.Or(shared, c.App())
	}
	shared = cmp.Or(shared, c.app.Name)
	owner := cmp.Or(c.after.Owners[key], shared)
	c.record.Owners[key], c.after.Owners[key] = shared, owner
	if !c.isInFile(owner) {
		c.refusef("", "the volume %s is in the data of %s, which has left the project: "+
			"give a service that name with `x-torpor: {name: %[2]s}`, or rename the volume to start empty", source, owner)
	} else if owner != shared {
		c.notef("it keeps its own copy of the volume %s, which is not the one that %s has", source, shared)
	}
	return owner
}

func (pl *planner) isInFile(app name.App) bool {
	return app == pl.App() || slices.ContainsFunc(pl.ordered, func(service string) bool { return pl.services[service].app.Name == app })
}

// addImageVolumes adopts the anonymous volumes that the service's image declares and the
// project does not. The node mounts fresh directories for the others.
func (c *conversion) addImageVolumes() {
	targets := slices.Collect(maps.Keys(c.before.Volumes))
	for _, v := range c.opts.Engine.volumes() {
		if v.Service == c.service.Name {
			targets = append(targets, v.Target)
		}
	}
	slices.Sort(targets)
	for _, target := range targets {
		if !path.IsAbs(target) || slices.ContainsFunc(c.doc.Mounts, func(m mount) bool { return path.Clean(m.Target) == target }) {
			continue
		}
		if source := c.adopted(target); source != "" {
			c.doc.Mounts = append(c.doc.Mounts, mount{Source: source, Target: target})
		}
	}
}
