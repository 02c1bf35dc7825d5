package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/pelletier/go-toml/v2"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// document is the part of a manifest that a project or a service can fill, for writing
// as TOML. It leaves out what is zero, so that the manifest's defaults apply.
type document struct {
	Name         name.App  `toml:"name"`
	Project      name.App  `toml:"project"`
	Image        string    `toml:"image,omitempty"`
	Dockerfile   string    `toml:"dockerfile,omitempty"`
	BuildTarget  string    `toml:"build_target,omitempty"`
	BuildArgs    []string  `toml:"build_args,omitempty"`
	BuildSecrets []string  `toml:"build_secrets,omitempty"`
	WorkingDir   string    `toml:"working_dir,omitempty"`
	PlainEnv     *bool     `toml:"plain_env,omitempty"`
	Entrypoint   []string  `toml:"entrypoint,omitempty"`
	Command      []string  `toml:"command,omitempty"`
	User         string    `toml:"user,omitempty"`
	Devices      []string  `toml:"devices,omitempty"`
	ShmSize      string    `toml:"shm_size,omitempty"`
	Restart      string    `toml:"restart,omitempty"`
	Port         int       `toml:"port,omitempty"`
	Protocol     string    `toml:"protocol,omitempty"`
	Listen       string    `toml:"listen,omitempty"`
	Public       *bool     `toml:"public,omitempty"`
	Hosts        []string  `toml:"hosts,omitempty"`
	Paths        []string  `toml:"paths,omitempty"`
	StripPrefix  bool      `toml:"strip_prefix,omitempty"`
	Needs        []need    `toml:"needs,inline,omitempty"`
	Networks     []network `toml:"networks,omitempty"`
	Files        []file    `toml:"files,omitempty"`

	Env struct {
		DataDir *string `toml:"DATA_DIR,omitempty"`
	} `toml:"env,omitempty"`
	Container options `toml:"container,omitempty"`
	Limits    struct {
		Memory string  `toml:"memory,omitempty"`
		CPU    float32 `toml:"cpu,omitempty"`
		PIDs   int64   `toml:"pids,omitempty"`
	} `toml:"limits,omitempty"`
	Sleep struct {
		Idle string `toml:"idle,omitempty"`
	} `toml:"sleep,omitempty"`
	Ready struct {
		Check   manifest.Check `toml:"check,omitempty"`
		Command []string       `toml:"command,omitempty"`
		Image   bool           `toml:"image,omitempty"`
		Timeout string         `toml:"timeout,omitempty"`
	} `toml:"ready,omitempty"`
	Stop struct {
		Signal string `toml:"signal,omitempty"`
		Grace  string `toml:"grace,omitempty"`
	} `toml:"stop,omitempty"`
	Deploy struct {
		Swap manifest.Swap `toml:"swap,omitempty"`
	} `toml:"deploy,omitempty"`
	Data struct {
		Replicate bool `toml:"replicate,omitempty"`
	} `toml:"data,omitempty"`
	Scale struct {
		Min int `toml:"min,omitempty"`
	} `toml:"scale,omitempty"`
	Access access `toml:"access,omitempty"`

	TCP       []port     `toml:"tcp,omitempty"`
	UDP       []port     `toml:"udp,omitempty"`
	Mounts    []mount    `toml:"mount,omitempty"`
	Redirects []redirect `toml:"redirect,omitempty"`
}

type need struct {
	App   name.App       `toml:"app"`
	As    name.App       `toml:"as,omitempty"`
	Until manifest.Until `toml:"until,omitempty"`
}

type network struct {
	Name     string   `toml:"name"`
	Aliases  []string `toml:"aliases,omitempty"`
	Internal bool     `toml:"internal,omitempty"`
	Subnet   string   `toml:"subnet,omitempty"`
	Address  string   `toml:"address,omitempty"`
}

type file struct {
	Path     string `toml:"path"`
	ReadOnly bool   `toml:"read_only,omitempty"`
}

type options struct {
	Hostname        string                    `toml:"hostname,omitempty"`
	Domainname      string                    `toml:"domainname,omitempty"`
	ExtraHosts      []string                  `toml:"extra_hosts,omitempty"`
	DNS             []string                  `toml:"dns,omitempty"`
	DNSSearch       []string                  `toml:"dns_search,omitempty"`
	DNSOptions      []string                  `toml:"dns_options,omitempty"`
	Tmpfs           []string                  `toml:"tmpfs,omitempty"`
	Ulimits         []string                  `toml:"ulimits,omitempty"`
	Labels          []string                  `toml:"labels,omitempty"`
	GroupAdd        []string                  `toml:"group_add,omitempty"`
	CapDrop         []string                  `toml:"cap_drop,omitempty"`
	Init            bool                      `toml:"init,omitempty"`
	ReadOnly        bool                      `toml:"read_only,omitempty"`
	StdinOpen       bool                      `toml:"stdin_open,omitempty"`
	TTY             bool                      `toml:"tty,omitempty"`
	NoNewPrivileges bool                      `toml:"no_new_privileges,omitempty"`
	Network         manifest.ContainerNetwork `toml:"network,omitempty"`
	CapAdd          []string                  `toml:"cap_add,omitempty"`
	Privileged      bool                      `toml:"privileged,omitempty"`
	Sysctls         []string                  `toml:"sysctls,omitempty"`
	SecurityOpt     []string                  `toml:"security_opt,omitempty"`
}

type access struct {
	BasicAuth []string `toml:"basic_auth,omitempty"`
	Allow     []string `toml:"allow,omitempty"`
	Rate      struct {
		PerSecond float64 `toml:"per_second,omitempty"`
		Burst     int     `toml:"burst,omitempty"`
	} `toml:"rate,omitempty"`
	ForwardAuth struct {
		URL         string   `toml:"url,omitempty"`
		CopyHeaders []string `toml:"copy_headers,omitempty"`
	} `toml:"forward_auth,omitempty"`
}

type port struct {
	Port    int    `toml:"port"`
	Publish string `toml:"publish,omitempty"`
}

type mount struct {
	App      name.App `toml:"app,omitempty"`
	Source   string   `toml:"source"`
	Target   string   `toml:"target"`
	ReadOnly bool     `toml:"read_only,omitempty"`
	NoCopy   bool     `toml:"no_copy,omitempty"`
}

type redirect struct {
	From   string `toml:"from"`
	To     string `toml:"to"`
	Status int    `toml:"status"`
}

// extensionKey is where a service, or the project, gives manifest keys of its own.
const extensionKey = "x-torpor"

// table is a part of a manifest that has no fixed shape until it has been parsed.
type table = map[string]any

// extensionOf returns the manifest keys in x-torpor, with each dotted key made a table as in TOML.
func extensionOf(extensions types.Extensions) (table, error) {
	given, exists := extensions[extensionKey]
	keys, isTable := given.(table)
	if exists && !isTable {
		return nil, fmt.Errorf("%s is not a mapping: write manifest keys under it, such as `sleep: {idle: 5m}`", extensionKey)
	}
	expanded := make(table)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value := keys[key]
		if value == nil {
			return nil, fmt.Errorf("%s.%s has no value: give it one, or remove it", extensionKey, key)
		}
		steps := strings.Split(key, ".")
		for _, step := range slices.Backward(steps[1:]) {
			value = table{step: value}
		}
		merge(expanded, table{steps[0]: value})
	}
	return expanded, nil
}

// merge adds keys to a table. The lists of dependencies and mounts are extended, since a service cannot do without its own.
func merge(into, keys table) {
	for key, value := range keys {
		inner, isTable := value.(table)
		present, hasTable := into[key].(table)
		items, isList := value.([]any)
		earlier, hasList := into[key].([]any)
		switch {
		case isTable && hasTable:
			merge(present, inner)
		case isTable:
			into[key] = maps.Clone(inner)
		case isList && hasList && (key == "needs" || key == "mount"):
			into[key] = slices.Concat(earlier, items)
		default:
			into[key] = value
		}
	}
}

// lookUp returns the value at a path in a table, if it has the wanted type.
func lookUp[T any](keys table, steps ...string) (value T, found bool) {
	for _, step := range steps[:len(steps)-1] {
		keys, _ = keys[step].(table)
	}
	value, found = keys[steps[len(steps)-1]].(T)
	return value, found
}

// render returns the text of a document with the user's own keys merged in, and that text parsed.
func (d *document) render(own table) (string, *manifest.Manifest, error) {
	text, err := toml.Marshal(d)
	if err == nil && len(own) > 0 {
		var merged table
		if err = toml.Unmarshal(text, &merged); err == nil {
			merge(merged, own)
			text, err = toml.Marshal(merged)
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("write its manifest: %w", err)
	}
	m, err := manifest.Parse(manifestName, text)
	return string(text), m, err
}

// manifestName stands for a generated manifest in errors.
const manifestName = "its manifest"
