package manifest

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// A project is a set of container apps, its services, that share networks and wake and sleep as one. The project is an
// app too, which runs nothing: it needs every service, and its data directory has the files that the services share.
// Both sides must agree. A service names the project in the key project, and the project lists the service in needs.

const (
	// MaxServices is the most services that a project may have.
	MaxServices = 64

	maxProjectNetworks = 16
	maxAliases         = 64

	// FilesArchive is the tar file in a project's release that has the project's [Manifest.Files].
	FilesArchive = "files.tar"
	// FilesDir is the directory in a project's data to which those files are copied.
	FilesDir = "files"
)

// IsProject reports whether the app is a project.
func (m *Manifest) IsProject() bool { return m.Project != "" && m.Project == m.Name }

// IsService reports whether the app is a service of a project.
func (m *Manifest) IsService() bool { return m.Project != "" && m.Project != m.Name }

// HasService reports whether the app is a project that lists the service.
func (m *Manifest) HasService(service name.App) bool {
	return m.IsProject() && slices.ContainsFunc(m.Needs, func(n Need) bool { return n.App == service })
}

// ProjectOf returns the instance of the project that an instance of the app belongs to, or "" if the app is in none.
func (m *Manifest) ProjectOf(instance name.Instance) name.Instance {
	if m.Project == "" {
		return ""
	}
	return Need{App: m.Project}.For(instance)
}

// HasContainerData reports whether containers write the app's data, whose files then have owners of their own.
func (m *Manifest) HasContainerData() bool { return m.IsContainer() || m.IsProject() }

// Lenders returns the other apps in whose data directories the app has mounts.
func (m *Manifest) Lenders() (lenders []Need) {
	for _, mount := range m.Mounts {
		if lender := (Need{App: mount.App}); lender.App != "" && !slices.Contains(lenders, lender) {
			lenders = append(lenders, lender)
		}
	}
	return lenders
}

// Required returns the apps that must exist, on the same node, for this one to run: its dependencies, its project and
// its lenders. A project requires none of its services, so that those can be added and removed one by one.
func (m *Manifest) Required() []Need {
	switch {
	case m.IsProject():
		return nil
	case !m.IsService():
		return m.Needs
	}
	return slices.Concat(m.Needs, []Need{{App: m.Project}}, m.Lenders())
}

// Used returns every app that this one runs with: those of [Manifest.Required], or a project's services.
func (m *Manifest) Used() []Need {
	if m.IsProject() {
		return m.Needs
	}
	return m.Required()
}

// ProjectFile is a file or a directory in a project's [FilesArchive]. One that is inside another is updated apart from that.
type ProjectFile struct {
	Path Place `toml:"path" json:"path"`
	// ReadOnly says that no service writes there, so that a file which has left the archive may be deleted.
	ReadOnly bool `toml:"read_only" json:"read_only,omitzero"`
}

// ProjectNetwork is one of a project's networks, as one service joins it.
type ProjectNetwork struct {
	Name    string   `toml:"name" json:"name"`
	Aliases []string `toml:"aliases" json:"aliases,omitempty"` // the service's host names on the network
	// Internal says that the network has no route to the outside.
	Internal bool         `toml:"internal" json:"internal,omitzero"`
	Subnet   netip.Prefix `toml:"subnet" json:"subnet,omitzero"`    // zero lets the node choose
	Address  string       `toml:"address" json:"address,omitempty"` // the service's fixed address in Subnet
}

// Restart says what follows when a service's container exits by itself.
type Restart string

// The values of restart. The zero value means [RestartNo].
const (
	// RestartNo takes status 0 to mean that the service has done its work for this release.
	RestartNo Restart = "no"
	// RestartOnFailure is RestartNo, except that a service with [CheckExit] gets further tries too.
	RestartOnFailure Restart = "on-failure"
	// RestartAlways starts the container again whatever its status.
	RestartAlways Restart = "always"
)

// MayComplete reports whether the app is a service that is done, until its next release, once it exits with status 0.
func (m *Manifest) MayComplete() bool {
	return m.IsService() && !m.Serves() && (m.Restart != RestartAlways || m.Ready.Check == CheckExit)
}

// Until says how far a dependency must have come before the app that needs it starts.
type Until string

// The values of until. The zero value means [UntilReady].
const (
	UntilReady   Until = "ready"
	UntilStarted Until = "started"
)

func (m *Manifest) setProjectDefaults(given lines) {
	switch {
	case m.IsProject():
		m.Listen = ListenNone
		m.Public = false
		m.Deploy.Swap = SwapOverlap
	case m.IsService() && !m.Serves() && !given.has("ready.check"):
		m.Ready.Check = CheckAuto
	}
}

func (m *Manifest) checkProject() error {
	const project key = "project"
	onlyServices := func(k key) error { return k.errorf("is for a service of a project: add project, or remove it") }
	if _, err := name.ParseApp(string(m.Project)); err != nil && m.Project != "" {
		return project.wrap(err)
	}
	for i, need := range m.Needs {
		if err := checkChoice(key("needs").item(i).child("until"), cmp.Or(need.Until, UntilReady), UntilReady, UntilStarted); err != nil {
			return err
		}
	}
	switch {
	case m.IsProject() && (m.HasMain() || len(m.Workers)+len(m.Schedules)+len(m.Mounts) > 0 || !m.Deploy.Migrate.IsZero()):
		return project.errorf("is the app's own name, and a project runs nothing itself: put that in one of its services")
	case m.IsProject():
		return m.checkFiles()
	case len(m.Files) > 0:
		return key("files").errorf("is for a project: remove it")
	case m.IsService() && !m.IsContainer():
		return project.errorf("is for containers: add image or dockerfile, or remove it")
	case m.IsService():
		return cmp.Or(checkChoice("restart", cmp.Or(m.Restart, RestartNo), RestartNo, RestartOnFailure, RestartAlways), m.checkNetworks(), m.checkLenders())
	case len(m.Networks) > 0:
		return onlyServices("networks")
	case m.Restart != "":
		return onlyServices("restart")
	case len(m.Lenders()) > 0:
		return onlyServices("mount.app")
	case m.Ready.Check == CheckAuto || m.Ready.Check == CheckExit:
		return onlyServices("ready.check")
	}
	return nil
}

func (m *Manifest) checkFiles() error {
	const list key = "files"
	if len(m.Files) > maxPlaces {
		return list.errorf("names more than %d paths: name the directories that hold them", maxPlaces)
	}
	for i, file := range m.Files {
		k := list.item(i).child("path")
		if err := file.Path.check(k); err != nil {
			return err
		}
		if slices.ContainsFunc(m.Files[:i], func(other ProjectFile) bool { return other.Path.Path() == file.Path.Path() }) {
			return k.errorf("has %.80q twice: keep one", file.Path)
		}
	}
	return nil
}

func (m *Manifest) checkLenders() error {
	for i, mount := range m.Mounts {
		k := key("mount").item(i).child("app")
		switch _, err := name.ParseApp(string(mount.App)); {
		case mount.App == "":
		case err != nil:
			return k.wrap(err)
		case mount.App == m.Name:
			return k.errorf("is the app itself: remove it")
		case mount.IsOutside():
			return k.errorf("has no use with an absolute source: remove one of the two")
		}
	}
	return nil
}

// engineName matches the names that the engine takes for a network or a host.
var engineName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)

func (m *Manifest) checkNetworks() error {
	const list key = "networks"
	switch {
	case m.Container.Network != "" && len(m.Networks) > 0:
		return list.errorf("has no use with container.network: remove one of the two")
	case m.Container.Network == "" && len(m.Networks) == 0:
		return list.errorf(`is missing: add a line like networks = [{ name = "default", aliases = ["db"] }]`)
	case len(m.Networks) > maxProjectNetworks:
		return list.errorf("has %d items: keep at most %d", len(m.Networks), maxProjectNetworks)
	}
	for i, n := range m.Networks {
		if slices.ContainsFunc(m.Networks[:i], func(other ProjectNetwork) bool { return other.Name == n.Name }) {
			return list.item(i).errorf("has %.40q twice: keep one", n.Name)
		}
		if err := n.check(list.item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (n ProjectNetwork) check(k key) error {
	for _, text := range append([]string{n.Name}, n.Aliases...) {
		if !engineName.MatchString(text) {
			return k.errorf("has the name %.40q: use letters, digits, dots, hyphens and underscores", text)
		}
	}
	switch address, err := netip.ParseAddr(n.Address); {
	case len(n.Aliases) > maxAliases:
		return k.child("aliases").errorf("has %d names: keep at most %d", len(n.Aliases), maxAliases)
	case n.Subnet.IsValid() && (!n.Subnet.Addr().Is4() || !n.Subnet.Addr().IsPrivate() || n.Subnet.Bits() < 16):
		return k.child("subnet").errorf(`is %s: use a private IPv4 range no larger than /16, such as "172.20.0.0/24"`, n.Subnet)
	case n.Address != "" && (err != nil || !n.Subnet.Contains(address)):
		return k.child("address").errorf("is %.40q: give the network a subnet, and write an address in that", n.Address)
	}
	return nil
}

// hasFixedAddress reports whether the app has an address or a port that two of its containers could not share.
func (m *Manifest) hasFixedAddress() bool {
	return len(m.UDP) > 0 || m.Container.Network == HostNetwork || slices.ContainsFunc(m.Networks, func(n ProjectNetwork) bool { return n.Address != "" })
}
