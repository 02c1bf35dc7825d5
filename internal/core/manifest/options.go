package manifest

import (
	"cmp"
	"net/netip"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxOptionItems = 100
	maxUDP         = 200
)

// Options is the table [container]: what the node passes on to the engine unchanged.
type Options struct {
	Hostname        string   `toml:"hostname" json:"hostname,omitempty"`
	Domainname      string   `toml:"domainname" json:"domainname,omitempty"`
	ExtraHosts      []string `toml:"extra_hosts" json:"extra_hosts,omitempty"` // NAME:ADDRESS
	DNS             []string `toml:"dns" json:"dns,omitempty"`
	DNSSearch       []string `toml:"dns_search" json:"dns_search,omitempty"`
	DNSOptions      []string `toml:"dns_options" json:"dns_options,omitempty"`
	Tmpfs           []string `toml:"tmpfs" json:"tmpfs,omitempty"`     // PATH or PATH:OPTIONS
	Ulimits         []string `toml:"ulimits" json:"ulimits,omitempty"` // NAME=SOFT:HARD
	Labels          []string `toml:"labels" json:"labels,omitempty"`   // NAME=VALUE
	GroupAdd        []string `toml:"group_add" json:"group_add,omitempty"`
	CapDrop         []string `toml:"cap_drop" json:"cap_drop,omitempty"`
	Init            bool     `toml:"init" json:"init,omitzero"`
	ReadOnly        bool     `toml:"read_only" json:"read_only,omitzero"`
	StdinOpen       bool     `toml:"stdin_open" json:"stdin_open,omitzero"`
	TTY             bool     `toml:"tty" json:"tty,omitzero"`
	NoNewPrivileges bool     `toml:"no_new_privileges" json:"no_new_privileges,omitzero"`

	// The rest may widen the container's powers. See [Manifest.Powers].
	Network     ContainerNetwork `toml:"network" json:"network,omitempty"`
	CapAdd      []string         `toml:"cap_add" json:"cap_add,omitempty"`
	Privileged  bool             `toml:"privileged" json:"privileged,omitzero"`
	Sysctls     []string         `toml:"sysctls" json:"sysctls,omitempty"` // NAME=VALUE
	SecurityOpt []string         `toml:"security_opt" json:"security_opt,omitempty"`
}

// ContainerNetwork replaces a container's bridge networks. The zero value keeps them.
type ContainerNetwork string

// The values of container.network.
const (
	HostNetwork ContainerNetwork = "host"
	NoNetwork   ContainerNetwork = "none"
)

// Power is something that a container may have only if its node allows it.
type Power string

// The powers.
const (
	PowerCapAdd      Power = "cap_add"
	PowerPrivileged  Power = "privileged"
	PowerSysctls     Power = "sysctls"
	PowerSecurityOpt Power = "security_opt"
	PowerHostNetwork Power = "host_network"
	// PowerSubnet is to choose a network's addresses, which the machine can then reach nowhere else.
	PowerSubnet Power = "subnet"
)

// AllPowers lists the powers.
var AllPowers = []Power{PowerCapAdd, PowerPrivileged, PowerSysctls, PowerSecurityOpt, PowerHostNetwork, PowerSubnet}

// usualCapabilities are those that the engine gives every container. A file that drops all of
// them, and adds a few back, has not widened the container's powers.
var usualCapabilities = strings.Fields(`
	AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT`)

// Powers returns the powers that the app asks for.
func (m *Manifest) Powers() []Power {
	o := m.Container
	isUnusual := func(capability string) bool {
		return !slices.Contains(usualCapabilities, strings.TrimPrefix(strings.ToUpper(capability), "CAP_"))
	}
	asked := map[Power]bool{
		PowerCapAdd:      slices.ContainsFunc(o.CapAdd, isUnusual),
		PowerPrivileged:  o.Privileged,
		PowerSysctls:     len(o.Sysctls) > 0,
		PowerSecurityOpt: len(o.SecurityOpt) > 0,
		PowerHostNetwork: o.Network == HostNetwork,
		PowerSubnet:      slices.ContainsFunc(m.Networks, func(n ProjectNetwork) bool { return n.Subnet.IsValid() }),
	}
	return slices.DeleteFunc(slices.Clone(AllPowers), func(p Power) bool { return !asked[p] })
}

// Ulimit is a limit of the kernel's on each of a container's processes. -1 means no limit.
type Ulimit struct {
	Name       string
	Soft, Hard int64
}

// ParseUlimit reads an item of container.ulimits: NAME=LIMIT, or NAME=SOFT:HARD.
func ParseUlimit(text string) (_ Ulimit, ok bool) {
	resource, limits, _ := strings.Cut(text, "=")
	softText, hardText, _ := strings.Cut(limits, ":")
	soft, badSoft := strconv.ParseInt(softText, 10, 64)
	hard, badHard := strconv.ParseInt(cmp.Or(hardText, softText), 10, 64)
	return Ulimit{Name: resource, Soft: soft, Hard: hard}, resource != "" && badSoft == nil && badHard == nil
}

// reservedLabel matches the labels by which the node, or Docker Compose, knows a container as its own.
var reservedLabel = regexp.MustCompile(`^(host\.torpor|com\.docker\.compose)\.`)

// HasTmpfs reports whether a file system in memory is mounted at a path.
func (o Options) HasTmpfs(target string) bool {
	return slices.ContainsFunc(o.Tmpfs, func(item string) bool {
		at, _, _ := strings.Cut(item, ":")
		return path.Clean(at) == target
	})
}

func (o Options) isZero() bool { return reflect.ValueOf(o).IsZero() }

func (o Options) validate() error {
	const table key = "container"
	isAny := func(string) bool { return true }
	isPair := func(item string) bool { return strings.Index(item, "=") > 0 }
	for _, list := range []struct {
		key
		items   []string
		isValid func(string) bool
		example string
	}{
		{"extra_hosts", o.ExtraHosts, isExtraHost, "files.internal:192.0.2.7"},
		{"dns", o.DNS, isAddress, "192.0.2.53"},
		{"dns_search", o.DNSSearch, isAny, "example.com"},
		{"dns_options", o.DNSOptions, isAny, "ndots:1"},
		{"tmpfs", o.Tmpfs, path.IsAbs, "/tmp:size=64m"},
		{"ulimits", o.Ulimits, isUlimit, "nofile=1024:4096"},
		{"labels", o.Labels, func(item string) bool { return isPair(item) && !reservedLabel.MatchString(item) }, "com.example.team=web"},
		{"group_add", o.GroupAdd, isAny, "video"},
		{"cap_drop", o.CapDrop, isAny, "ALL"},
		{"cap_add", o.CapAdd, isAny, "NET_ADMIN"},
		{"sysctls", o.Sysctls, isPair, "net.core.somaxconn=1024"},
		{"security_opt", o.SecurityOpt, isAny, "apparmor=unconfined"},
	} {
		k := table.child(string(list.key))
		if len(list.items) > maxOptionItems {
			return k.errorf("has %d items: keep at most %d", len(list.items), maxOptionItems)
		}
		for i, item := range list.items {
			if item == "" || strings.ContainsRune(item, 0) || !list.isValid(item) {
				return k.item(i).errorf("has %.80q: write an item such as %q", item, list.example)
			}
		}
	}
	if strings.ContainsFunc(o.Hostname+o.Domainname, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return table.child("hostname").errorf("or domainname has a character that no host name does: remove it")
	}
	if o.Network == "" {
		return nil
	}
	return checkChoice(table.child("network"), o.Network, HostNetwork, NoNetwork)
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isUlimit(item string) bool {
	_, ok := ParseUlimit(item)
	return ok
}

func isExtraHost(item string) bool {
	host, address, _ := strings.Cut(item, ":")
	return engineName.MatchString(host) && (address == "host-gateway" || isAddress(address))
}

// UDP is a container's UDP port. The engine publishes it, so the node does not see its traffic.
type UDP struct {
	Port    int    `toml:"port" json:"port"`
	Publish string `toml:"publish" json:"publish"`
}

// Address returns where the port is published.
func (u UDP) Address() netip.AddrPort {
	address, _ := netip.ParseAddrPort(u.Publish) // The manifest has been validated.
	return address
}

func (m *Manifest) checkUDP() error {
	const list key = "udp"
	if len(m.UDP) > maxUDP {
		return list.item(maxUDP).errorf("is given %d times: keep at most %d", len(m.UDP), maxUDP)
	}
	for i, u := range m.UDP {
		k := list.item(i)
		if u.Address().Port() == 0 {
			return k.child("publish").errorf(`is %.80q: write an address and a port, such as "0.0.0.0:51820"`, u.Publish)
		}
		if err := checkNumber(k.child("port"), u.Port, 1, 65535); err != nil {
			return err
		}
	}
	return nil
}

// containerSignal matches every signal that the engine knows, by name or by number.
var containerSignal = regexp.MustCompile(`^(ABRT|ALRM|BUS|CHLD|CONT|FPE|HUP|ILL|INT|IO|KILL|PIPE|PROF|PWR|QUIT|SEGV|STKFLT|STOP|SYS|TERM|TRAP|` +
	`TSTP|TTIN|TTOU|URG|USR1|USR2|VTALRM|WINCH|XCPU|XFSZ|RTMIN(\+([1-9]|1[0-5]))?|RTMAX(-([1-9]|1[0-4]))?|[1-9]|[1-5][0-9]|6[0-4])$`)

func (m *Manifest) checkStopSignal() error {
	if m.IsContainer() && containerSignal.MatchString(m.Stop.Signal) {
		return nil
	}
	return checkChoice("stop.signal", m.Stop.Signal, stopSignals...)
}
