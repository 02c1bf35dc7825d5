package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// container returns the container part of an instance's spec, and creates the directories that it mounts.
func (w *Workspace) container(r catalog.Resolved) (*runner.Container, error) {
	m, data := r.Release.Manifest, w.DataDir(r.Name, r.ID)
	c := &runner.Container{
		Image: r.Release.Image, Entrypoint: m.Entrypoint, User: m.User, Devices: m.Devices, ShmSize: m.ShmSize.Bytes(),
		Launches: m.Scale.Max + len(m.Workers), WorkingDir: m.WorkingDir, PlainAddress: m.ForcesPlainEnv(),
		Networks: runner.Networks(m, r.Name), IsAlone: m.Holds(), Options: m.Container,
		Mounts: []runner.Mount{{Source: filepath.Dir(w.cfg.ContainerSocket), Target: manifest.ContainerControl, ReadOnly: true}},
	}
	if r.Name.IsDefault() {
		c.UDP = m.UDP
	} else if n := slices.IndexFunc(m.Mounts, manifest.Mount.WritesOutside); n >= 0 && m.IsService() {
		return nil, fault.Conflict.Errorf("it would write to %s as %s does, and a copy of a project shares no data with the project", m.Mounts[n].Source, m.Name)
	}
	if err := errors.Join(w.checkPowers(m), makeOpenDir(data)); err != nil {
		return nil, err
	}
	isAtData := func(mount manifest.Mount) bool { return mount.Target == manifest.ContainerData }
	if !slices.ContainsFunc(m.Mounts, isAtData) && !m.Container.HasTmpfs(manifest.ContainerData) {
		c.Mounts = append(c.Mounts, runner.Mount{Source: data, Target: manifest.ContainerData, Populate: true})
	}
	for _, mount := range m.Mounts {
		if mount.App == "" {
			if err := w.addMount(c, data, mount); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

// addBorrowed adds the mounts that are in other instances' data directories.
func (w *Workspace) addBorrowed(c *runner.Container, m *manifest.Manifest, lenders []catalog.Resolved) error {
	for _, mount := range m.Mounts {
		if mount.App == "" {
			continue
		}
		n := slices.IndexFunc(lenders, func(lender catalog.Resolved) bool { return lender.Name.App() == mount.App })
		if n < 0 {
			return fmt.Errorf("it mounts data of %s, which is not at hand", mount.App)
		}
		data := w.DataDir(lenders[n].Name, lenders[n].ID)
		if err := cmp.Or(makeOpenDir(data), w.addMount(c, data, mount)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) addMount(c *runner.Container, data string, mount manifest.Mount) error {
	source, err := w.sourceOf(data, mount)
	c.Mounts = append(c.Mounts, runner.Mount{Source: source, Target: mount.Target.Path(), ReadOnly: mount.ReadOnly, Populate: !mount.IsOutside() && !mount.NoCopy})
	return err
}

// addContainerEnv adds the variables that are paths in a container.
func (w *Workspace) addContainerEnv(env environment, m *manifest.Manifest) {
	if m.IsService() { // Under Compose, a build's secret is for the build alone.
		for _, item := range m.BuildSecrets {
			delete(env, manifest.ParseBuildSecret(item).Variable)
		}
	}
	env["TORPOR_CONTROL_SOCKET"] = manifest.ContainerControl + "/" + filepath.Base(w.cfg.ContainerSocket)
	if m.ForcesPlainEnv() {
		env[manifest.DataVariable] = manifest.ContainerData
	} else {
		env["TORPOR_"+manifest.DataVariable] = manifest.ContainerData
	}
}

// HasUnmountedFiles reports whether an instance's data directory has a file outside $HOME that none of the
// manifest's mounts covers. present reports whether the directory exists on this node.
func (w *Workspace) HasUnmountedFiles(r catalog.Resolved) (has, present bool) {
	dir := w.DataDir(r.Name, r.ID)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return false, false
	}
	mounted := []string{homeDir, "volumes", "image-volumes"} // The last two may contain the sources of earlier releases' mounts.
	for _, mount := range r.Release.Manifest.Mounts {
		mounted = append(mounted, path.Clean(mount.Source))
	}
	left := maxSearched
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, e fs.DirEntry, err error) error {
		left--
		switch {
		case slices.Contains(mounted, file) && e != nil && e.IsDir():
			return fs.SkipDir
		case err == nil && (!e.IsDir() || left < 0):
			return fs.ErrExist
		}
		return err
	})
	return err != nil, true // A directory that cannot be read may contain a file.
}

// sourceOf returns the real path of a container's mount. The path may contain no symbolic link,
// because the engine would follow a link that the app had put in its data.
func (w *Workspace) sourceOf(data string, mount manifest.Mount) (string, error) {
	if mount.IsOutside() {
		return w.allowedSource(mount.Source)
	}
	source := data
	for step := range strings.SplitSeq(path.Clean(mount.Source), "/") {
		source = filepath.Join(source, step)
		if info, err := os.Lstat(source); err == nil && info.Mode().IsRegular() && mount.NoCopy && source == filepath.Join(data, mount.Source) {
			break
		}
		if err := makeOpenDir(source); err != nil {
			return "", fmt.Errorf("prepare %s in the data directory: %w", mount.Source, err)
		}
	}
	return source, nil
}

const openDirMode = 0o777

// makeOpenDir creates a directory that any user in a container can write to, unless it
// exists. Its parent directories keep the machine's other users out.
func makeOpenDir(dir string) error {
	switch info, err := os.Lstat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return ensureDir(dir, openDirMode)
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is a link or a file, and not a directory", dir)
	default:
		return err
	}
}

// checkPowers refuses each device and each power that the node does not allow.
func (w *Workspace) checkPowers(m *manifest.Manifest) (err error) {
	for _, device := range m.Devices {
		if _, refusal := w.allowedSource(device); refusal != nil {
			err = errors.Join(err, fmt.Errorf("devices has %s, which needs the same permission as a mount: %w", device, refusal))
		}
	}
	for _, power := range m.Powers() {
		if !slices.Contains(w.cfg.AllowPowers, power) {
			err = errors.Join(err, fault.Invalid.Errorf("%s is not allowed on this node: start it with `--allow-power %[1]s`", power))
		}
	}
	return err
}
