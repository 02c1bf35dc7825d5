package manifest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// ContainerData is $DATA_DIR in a container.
	ContainerData = "/data"
	// ContainerControl is the directory in a container that has the control socket.
	ContainerControl = "/run/torpor"

	containerPort = 8080 // for an image that names no port, or several
	maxDevices    = 20
)

// IsContainer reports whether the app's launches are containers.
func (m *Manifest) IsContainer() bool { return m.Image != "" || m.Dockerfile != "" }

// ImageFacts is the part of an image's configuration that a manifest depends on.
type ImageFacts struct {
	Ports       []int    // the exposed TCP ports, in order
	Volumes     []string // in order
	StopSignal  string
	HealthCheck Command // zero if it has none
	Env         Env
}

// HealthCommand returns the command of a Docker health check, which is zero if the check is turned off.
func HealthCommand(test []string) Command {
	switch {
	case len(test) < 2:
		return Command{}
	case test[0] == "CMD-SHELL":
		return Command{Shell: strings.Join(test[1:], " ")}
	}
	return Command{Args: test[1:]}
}

// Complete fills in what the manifest leaves to its image. Each of the image's
// volumes gets a place in the data directory.
func (m *Manifest) Complete(image ImageFacts) error {
	if m.Ready.Image && !image.HealthCheck.IsZero() {
		m.Ready.Check, m.Ready.Command = CheckCommand, image.HealthCheck
	}
	if m.Listen == ListenNone && !m.Public && len(m.TCP) == 0 {
		for _, port := range image.Ports[:min(len(image.Ports), maxTCP)] {
			m.TCP = append(m.TCP, TCP{Port: port})
		}
		if len(m.TCP) > 0 && m.Ready.Check == CheckRunning && !m.IsService() {
			m.Ready.Check = m.databaseCheck()
		}
	}
	if m.Serves() && m.Port == 0 {
		m.Port = m.portByEnv(image)
	}
	if m.Serves() && m.Port == 0 {
		m.Port = containerPort
		if free := slices.DeleteFunc(slices.Clone(image.Ports), m.listensOn); len(free) == 1 {
			m.Port = free[0]
		} else if slices.Contains(free, 80) {
			m.Port = 80
		}
	}
	m.completeEnv(image)
	for _, volume := range image.Volumes {
		target := Place(path.Clean("/" + volume))
		switch {
		case slices.ContainsFunc(m.Mounts, func(mount Mount) bool { return mount.Target == target }):
		case m.Container.HasTmpfs(target.Path()):
		case target == ContainerData && m.Deploy.Swap == SwapAuto:
			m.Deploy.Swap = SwapHold
		case target != ContainerData:
			m.Mounts = append(m.Mounts, Mount{Source: VolumeSource(target), Target: target})
		}
	}
	if signal := strings.TrimPrefix(strings.ToUpper(image.StopSignal), "SIG"); m.Stop.Signal == "TERM" && containerSignal.MatchString(signal) {
		m.Stop.Signal = signal
	}
	return m.Validate()
}

// VolumeSource returns the path in the data directory that stores an image's volume. All such volumes are
// siblings, even if one is mounted inside another, and they are kept apart from named volumes.
func VolumeSource(target Place) string {
	return "image-volumes/" + strings.NewReplacer("/", "-", "-", "%2d", "%", "%25").Replace(target.Path()[1:])
}

func (m *Manifest) checkContainer() error {
	if !m.IsContainer() {
		return cmp.Or(m.checkNoContainerKeys(), m.checkProcessEnv(), m.checkBuildKeys())
	}
	noUse := func(k key, remedy string) error { return k.errorf("has no use in a container: %s", remedy) }
	switch {
	case m.Image != "" && m.Dockerfile != "":
		return key("dockerfile").errorf("and image both say what to run: keep one")
	case strings.ContainsFunc(m.Image, unicode.IsSpace) || strings.ContainsFunc(m.Image+m.User, unicode.IsControl):
		return key("image").errorf(`or user has a character that no name does: write one such as "postgres:17"`)
	case !m.Build.IsZero():
		return noUse("build", "put its steps in a Dockerfile")
	case len(m.Data.Keep) > 0:
		return noUse("data.keep", "use a [[mount]]")
	case len(m.Data.Scratch) > 0:
		return noUse("data.scratch", "its own files can be written")
	case m.Listen == ListenUnix || m.Listen == ListenFD:
		return key("listen").errorf(`is %q: a container listens on a port, so remove it`, m.Listen)
	case m.Dockerfile != "" && m.Dockerfile.check("dockerfile") != nil:
		return m.Dockerfile.check("dockerfile")
	case m.WorkingDir != "" && (!path.IsAbs(m.WorkingDir) || strings.ContainsFunc(m.WorkingDir, unicode.IsControl)):
		return key("working_dir").errorf(`is %.80q: write a path in the container, such as "/app"`, m.WorkingDir)
	case len(m.TCP) > 0 && m.TCP[0].Port == 0:
		return key("tcp").item(0).child("port").errorf("is missing: give the number that the container listens on")
	}
	return cmp.Or(checkCommand("entrypoint", m.Entrypoint), m.ShmSize.check("shm_size", 1), m.checkDevices(), m.Container.validate(), m.checkUDP(),
		m.checkBuildKeys())
}

func (m *Manifest) checkNoContainerKeys() error {
	for _, c := range []struct {
		key
		given bool
	}{
		{"user", m.User != ""}, {"entrypoint", !m.Entrypoint.IsZero()}, {"devices", len(m.Devices) > 0},
		{"shm_size", m.ShmSize != ""}, {"working_dir", m.WorkingDir != ""}, {"plain_env", m.PlainEnv != nil},
		{"container", !m.Container.isZero()}, {"udp", len(m.UDP) > 0}, {"ready.image", m.Ready.Image},
	} {
		if c.given {
			return c.errorf("is for containers: add image or dockerfile, or remove it")
		}
	}
	return nil
}

func (m *Manifest) checkProcessEnv() error {
	for _, variable := range slices.Sorted(maps.Keys(m.Env)) {
		if err := name.CheckProcessVariable(variable); err != nil {
			return key("env").child(variable).blame(err)
		}
	}
	return nil
}

func (m *Manifest) checkDevices() error {
	const list key = "devices"
	if len(m.Devices) > maxDevices {
		return list.errorf("has %d paths: keep at most %d", len(m.Devices), maxDevices)
	}
	for i, device := range m.Devices {
		if !strings.HasPrefix(device, "/dev/") || path.Clean(device) != device || strings.Contains(device, ":") {
			return list.item(i).errorf(`has %.80q: write a path such as "/dev/dri"`, device)
		}
	}
	return nil
}

// checkContainerMount checks one of a container's mounts. earlier lists the mounts before it.
func checkContainerMount(k key, mount Mount, earlier []Mount) error {
	target := k.child("target")
	switch {
	case !path.IsAbs(string(mount.Target)) || mount.Target == "/" || strings.ContainsFunc(string(mount.Target), unicode.IsControl):
		return target.errorf(`is %.80q: write where the container sees it, such as "/var/lib/app"`, mount.Target)
	case Place(ContainerControl).Contains(mount.Target.Path()):
		return target.errorf("is %q, where the control socket is: choose another", mount.Target)
	case slices.ContainsFunc(earlier, func(other Mount) bool { return other.Target == mount.Target }):
		return target.errorf("%.80q is used twice: give each its own", mount.Target)
	case mount.IsOutside():
		return nil
	}
	return Place(mount.Source).check(k.child("source"))
}
