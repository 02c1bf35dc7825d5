package compose

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func (c *conversion) setMounts() error {
	c.record.Volumes = make(map[string]string)
	// Keep the record of a volume that has left the project, in case it comes back.
	maps.Copy(c.record.Volumes, c.earlier.Volumes)
	for _, v := range c.service.Volumes {
		switch v.Type {
		case types.VolumeTypeBind:
			c.addBind(v)
		case types.VolumeTypeVolume:
			if err := c.addVolume(v); err != nil {
				return err
			}
		default:
			c.warnf("volumes: the %s mount at %s cannot be honoured", v.Type, v.Target)
		}
	}
	for _, s := range c.service.Secrets {
		c.addFile("secrets", "/run/secrets", types.FileReferenceConfig(s), c.project.spec.Secrets[s.Source].File)
	}
	for _, s := range c.service.Configs {
		c.addFile("configs", "/", types.FileReferenceConfig(s), c.project.spec.Configs[s.Source].File)
	}
	return c.addImageVolumes()
}

func (c *conversion) addBind(v types.ServiceVolumeConfig) {
	if b := v.Bind; b != nil && b.SELinux+b.Propagation+b.Recursive != "" {
		c.warnf("volumes: %s is mounted, but bind.selinux, bind.propagation and bind.recursive cannot be honoured", v.Target)
	}
	c.doc.Mounts = append(c.doc.Mounts, mount{Source: v.Source, Target: v.Target, ReadOnly: v.ReadOnly})
}

func (c *conversion) addVolume(v types.ServiceVolumeConfig) error {
	config := c.project.spec.Volumes[v.Source]
	source, err := c.adopted(cmp.Or(config.Name, path.Clean(v.Target)))
	if err != nil {
		return err
	}
	if source == "" {
		source = "volumes/" + v.Source
		if v.Source == "" {
			source = manifest.VolumeSource(manifest.Place(path.Clean("/" + v.Target)))
		}
		c.noteFresh(v, config)
	}
	if v.Volume != nil {
		source = path.Join(source, path.Clean("/"+v.Volume.Subpath))
	}
	c.doc.Mounts = append(c.doc.Mounts, mount{Source: source, Target: v.Target, ReadOnly: v.ReadOnly})
	return nil
}

// noteFresh warns of the volume's settings that a directory in the app's data cannot honour.
func (c *conversion) noteFresh(v types.ServiceVolumeConfig, config types.VolumeConfig) {
	if config.External {
		c.warnf("volumes: %s is external, but is not adopted: the app has a directory of its own", v.Source)
	}
	if cmp.Or(config.Driver, "local") != "local" || len(config.DriverOpts) > 0 {
		c.warnf("volumes: the driver and driver_opts of %s cannot be honoured: it is a plain directory", v.Source)
	}
	if v.Volume != nil && v.Volume.NoCopy {
		c.warnf("volumes: volume.nocopy cannot be honoured: %s begins with the image's content", v.Target)
	}
	same := func(other types.ServiceVolumeConfig) bool { return v.Source != "" && other.Source == v.Source }
	for _, sibling := range c.project.spec.ServiceNames() {
		if sibling != c.service.Name && slices.ContainsFunc(c.project.spec.Services[sibling].Volumes, same) {
			c.warnf("volumes: %s cannot be shared with %s, so each has its own: to share, bind a directory of the machine's", v.Source, sibling)
		}
	}
}

// addImageVolumes adopts the anonymous volumes that the service's image declares and the
// project does not. The node mounts fresh directories for the others.
func (c *conversion) addImageVolumes() error {
	keys := slices.Collect(maps.Keys(c.earlier.Volumes))
	for _, v := range c.opts.Volumes {
		if v.Service == c.service.Name {
			keys = append(keys, v.Target)
		}
	}
	slices.Sort(keys)
	for _, target := range keys {
		if !path.IsAbs(target) || slices.ContainsFunc(c.doc.Mounts, func(m mount) bool { return path.Clean(m.Target) == target }) {
			continue
		}
		source, err := c.adopted(target)
		if err != nil {
			return err
		}
		if source != "" {
			c.doc.Mounts = append(c.doc.Mounts, mount{Source: source, Target: target})
		}
	}
	return nil
}

// addFile mounts one of Compose's secrets or configs.
func (c *conversion) addFile(key, dir string, ref types.FileReferenceConfig, file string) {
	if file == "" {
		c.warnf("%s: %s cannot be honoured: give it a file", key, ref.Source)
		return
	}
	if ref.UID+ref.GID != "" || ref.Mode != nil {
		c.warnf("%s: %s is mounted, but its uid, gid and mode cannot be honoured", key, ref.Source)
	}
	target := cmp.Or(ref.Target, ref.Source)
	if !strings.HasPrefix(target, "/") {
		target = path.Join(dir, target)
	}
	c.doc.Mounts = append(c.doc.Mounts, mount{Source: file, Target: target, ReadOnly: true})
}
