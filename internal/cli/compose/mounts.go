package compose

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func (c *conversion) setMounts() {
	// Keep the record of a volume that has left the service, in case it comes back.
	c.after.Volumes = make(map[string]string)
	maps.Copy(c.after.Volumes, c.before.Volumes)
	c.after.Owners = c.earlierOwners()
	for _, v := range c.service.Volumes {
		switch v.Type {
		case types.VolumeTypeBind:
			if b := v.Bind; b != nil && (b.Recursive != "" || !slices.Contains([]string{"", "private", "rprivate"}, b.Propagation)) {
				c.refusef("volumes.bind", "the propagation and recursive of %s cannot be honoured", v.Target)
			}
			c.addPath(v.Source, v.Target, v.ReadOnly)
		case types.VolumeTypeVolume:
			c.addVolume(v)
		case types.VolumeTypeTmpfs:
			c.addTmpfs(v)
		default:
			c.refusef("volumes."+v.Type, "the mount at %s cannot be honoured", v.Target)
		}
	}
	for _, ref := range c.service.Secrets {
		secret, exists := c.spec.Secrets[ref.Source]
		c.addFile("secrets", "/run/secrets", types.FileReferenceConfig(ref), types.FileObjectConfig(secret), exists)
	}
	for _, ref := range c.service.Configs {
		config, exists := c.spec.Configs[ref.Source]
		c.addFile("configs", "/", types.FileReferenceConfig(ref), types.FileObjectConfig(config), exists)
	}
	c.addImageVolumes()
}

// addPath mounts a path. One that the file gives as relative is shipped with the project, and one that is absolute is the node's.
func (c *conversion) addPath(source, target string, readOnly bool) {
	source = filepath.Clean(source)
	if inPlace := c.record.InPlace[c.relative(source)]; inPlace != "" || slices.Contains(c.machinePaths, source) {
		source = cmp.Or(inPlace, source)
		if c.opts.IsPreview && !readOnly {
			c.refusef("", "a preview would write to %s as the project does", source)
		}
		c.doc.Mounts = append(c.doc.Mounts, mount{Source: source, Target: target, ReadOnly: readOnly})
		return
	}
	if user := c.opts.Engine.writerOf(source); user != "" && len(c.earlier.Services) == 0 {
		c.refusef("", "%s is in use by the container %s, so a copy might be torn: stop that first, as with `docker compose stop`", source, user)
	}
	c.mountShipped(c.plan.files.addPath(source, c.relative(source), readOnly), target, readOnly)
}

func (c *conversion) mountShipped(at, target string, readOnly bool) {
	c.shipped = append(c.shipped, at)
	c.doc.Mounts = append(c.doc.Mounts, mount{App: c.App(), Source: path.Join(manifest.FilesDir, at), Target: target, ReadOnly: readOnly, NoCopy: true})
}

func (c *conversion) addTmpfs(v types.ServiceVolumeConfig) {
	var settings []string
	if v.Tmpfs != nil && v.Tmpfs.Size > 0 {
		settings = append(settings, fmt.Sprintf("size=%d", v.Tmpfs.Size))
	}
	if v.Tmpfs != nil && v.Tmpfs.Mode != 0 {
		settings = append(settings, fmt.Sprintf("mode=%o", v.Tmpfs.Mode))
	}
	if v.ReadOnly {
		settings = append(settings, "ro")
	}
	c.doc.Container.Tmpfs = append(slices.Clip(c.doc.Container.Tmpfs), strings.TrimSuffix(v.Target+":"+strings.Join(settings, ","), ":"))
}

// addFile mounts one of Compose's secrets or configs.
func (c *conversion) addFile(kind, dir string, ref types.FileReferenceConfig, object types.FileObjectConfig, exists bool) {
	target := cmp.Or(ref.Target, ref.Source)
	if !path.IsAbs(target) {
		target = path.Join(dir, target)
	}
	content, hasContent := c.contentOf(object)
	switch key := kind + "." + ref.Source; {
	case !exists:
		c.refusef(key, "the project does not declare it: add it under %s", kind)
	case object.File != "": // Docker too mounts the file as it is, whatever owner and mode are asked for.
		if _, err := os.Stat(object.File); err != nil && !slices.Contains(c.machinePaths, object.File) {
			c.refusef(key, "%v", err)
		}
		c.addPath(object.File, target, true)
	case !hasContent:
		c.refusef(key, "it has no file and no content, and no variable of its is set")
	default:
		made := generated{content: content, mode: 0o444}
		if ref.Mode != nil {
			made.mode = fs.FileMode(*ref.Mode).Perm()
		}
		made.uid, _ = strconv.Atoi(ref.UID) // Without a number, root owns the file.
		made.gid, _ = strconv.Atoi(ref.GID)
		c.mountShipped(c.plan.files.addGenerated(path.Join(c.service.Name, kind, ref.Source), made), target, true)
	}
}

// contentOf returns the text of a secret or a config that has no file.
func (p *Project) contentOf(object types.FileObjectConfig) (text string, exists bool) {
	if object.Environment != "" {
		text, exists = p.spec.Environment[object.Environment]
		return text, exists
	}
	return object.Content, object.Content != ""
}
