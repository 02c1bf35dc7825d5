package compose

// document is the part of a manifest that a service can fill, for writing as
// TOML. It leaves out what is zero, so that the manifest's defaults apply.
type document struct {
	Name        string   `toml:"name"`
	Image       string   `toml:"image,omitempty"`
	Dockerfile  string   `toml:"dockerfile,omitempty"`
	BuildTarget string   `toml:"build_target,omitempty"`
	BuildArgs   []string `toml:"build_args,omitempty"`
	WorkingDir  string   `toml:"working_dir,omitempty"`
	PlainEnv    bool     `toml:"plain_env"` // always false, so a service gets exactly the environment in its Compose file
	Entrypoint  []string `toml:"entrypoint,omitempty"`
	Command     []string `toml:"command,omitempty"`
	User        string   `toml:"user,omitempty"`
	Devices     []string `toml:"devices,omitempty"`
	ShmSize     string   `toml:"shm_size,omitempty"`
	Port        int      `toml:"port,omitempty"`
	Listen      string   `toml:"listen,omitempty"`
	Public      *bool    `toml:"public,omitempty"`
	Needs       []need   `toml:"needs,inline,omitempty"`

	Env struct {
		DataDir *string `toml:"DATA_DIR,omitempty"`
	} `toml:"env,omitempty"`
	Limits struct {
		Memory string  `toml:"memory,omitempty"`
		CPU    float32 `toml:"cpu,omitempty"`
		PIDs   int64   `toml:"pids,omitempty"`
	} `toml:"limits,omitempty"`
	Sleep struct {
		Idle string `toml:"idle,omitempty"`
	} `toml:"sleep,omitempty"`
	Ready struct {
		Check   string `toml:"check,omitempty"`
		Command any    `toml:"command,omitempty"` // a string for sh, or an array
	} `toml:"ready,omitempty"`
	Stop struct {
		Signal string `toml:"signal,omitempty"`
		Grace  string `toml:"grace,omitempty"`
	} `toml:"stop,omitempty"`

	TCP    []tcp   `toml:"tcp,omitempty"`
	Mounts []mount `toml:"mount,omitempty"`
}

type need struct {
	App string `toml:"app"`
	As  string `toml:"as"`
}

type tcp struct {
	Port    int    `toml:"port"`
	Publish string `toml:"publish,omitempty"`
}

type mount struct {
	Source   string `toml:"source"`
	Target   string `toml:"target"`
	ReadOnly bool   `toml:"read_only,omitempty"`
}
