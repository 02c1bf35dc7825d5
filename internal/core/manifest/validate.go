package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/robots"
)

const (
	minIdle        = 100 * millisecond
	maxHosts       = 100
	maxIgnoreRules = 100
	maxIgnoreBody  = 64 << 10
	maxWindows     = 20
	maxSamples     = 100
)

var stopSignals = []string{"TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "KILL"}

// Validate reports the first thing wrong with a manifest that was built in code from
// [Default]. It changes nothing, so each value must already be in the form that [Parse]
// would produce. The error names the key, but no file or line.
func (m *Manifest) Validate() error { return m.validate(nil) }

// validate runs every check. It needs given to tell a 0 in the file from a number that was left out.
func (m *Manifest) validate(given lines) error {
	return cmp.Or(
		m.checkRequired(),
		checkCommand("command", m.Command),
		checkCommand("build", m.Build),
		checkChoice("listen", m.Listen, ListenPort, ListenUnix, ListenFD, ListenNone),
		m.checkProject(),
		m.checkContainer(),
		m.checkNoListener(),
		checkChoice("protocol", m.Protocol, HTTP, H2C),
		m.checkPort(given),
		m.checkHosts(),
		m.checkPaths(given),
		m.checkRedirects(),
		m.checkInstanceHost(),
		m.Env.validate(),
		m.checkSettings(given),
		m.Ready.validate(given),
		m.checkStopSignal(),
		checkDuration("stop.grace", m.Stop.Grace, 0, hour),
		m.Deploy.validate(),
		m.checkPlaces(),
		m.checkStatics(),
		m.checkTCP(given),
		m.checkNeeds(),
		m.checkPrivate(),
		m.checkPages(),
		m.checkScale(),
		m.checkSchedules(given),
		m.checkWorkers(),
	)
}

func (m *Manifest) checkRequired() error {
	if m.Name == "" {
		return key("name").errorf(`is missing: put a line like name = "blog" at the top`)
	}
	if _, err := name.ParseApp(string(m.Name)); err != nil {
		return key("name").blame(err)
	}
	switch {
	case m.HasMain() || len(m.Statics) > 0 || m.IsProject():
		return nil
	case m.Listen != ListenNone:
		return key("command").errorf(`is missing: put a line like command = "./server --port $PORT" at the top`)
	case len(m.Workers) == 0 && len(m.Schedules) == 0:
		return key("command").errorf("is missing, so nothing would run: add it, a [[worker]] or a [[schedule]]")
	}
	return nil
}

func (m *Manifest) checkPort(given lines) error {
	const k key = "port"
	switch {
	case m.Port == 0 && !given.has(k):
		return nil
	case m.Listen != ListenPort:
		return k.errorf(`has no use with listen = %q: remove one of the two`, m.Listen)
	}
	return checkNumber(k, m.Port, 1, 65535)
}

func (m *Manifest) checkHosts() error {
	const k key = "hosts"
	if len(m.Hosts) > maxHosts {
		return k.errorf("has %d names: keep at most %d, or use a wildcard like *.example.com", len(m.Hosts), maxHosts)
	}
	hosts, err := distinctHosts(m.Hosts)
	if err == nil && !slices.Equal(hosts, m.Hosts) {
		return k.errorf("is not in its plain form: write %q", hosts)
	}
	return err
}

func (m *Manifest) checkInstanceHost() error {
	const k key = "instance_host"
	const example = `"{instance}.{app}.{domain}"`
	sample := fillHost(m.InstanceHost, name.Instance(m.Name+"/a"), "localhost")
	host, err := name.ParseHost(sample)
	switch {
	case !strings.Contains(m.InstanceHost, "{instance}"):
		return k.errorf("would give every instance the same host: put {instance} in it, as in %s", example)
	case strings.ContainsAny(sample, "{}"):
		return k.errorf("has something unknown in braces: use only {instance}, {app} and {domain}")
	case err != nil || host.IsWildcard() || string(host) != sample:
		return k.errorf("gives %.80q, which is not one valid host: write a name like %s", sample, example)
	}
	return nil
}

func (e Env) validate() error {
	for _, variable := range slices.Sorted(maps.Keys(e)) {
		if err := name.CheckVariable(variable, e[variable]); err != nil {
			return key("env").child(variable).blame(err)
		}
	}
	return nil
}

func (s Sleep) validate() error {
	const rules key = "sleep.ignore"
	if len(s.Ignore) > maxIgnoreRules {
		return rules.errorf("has %d rules: keep at most %d, with * to cover several paths", len(s.Ignore), maxIgnoreRules)
	}
	for i, rule := range s.Ignore {
		if err := rule.validate(rules.item(i)); err != nil {
			return err
		}
	}
	for i, set := range s.IgnoreSets {
		if err := checkChoice(key("sleep.ignore_sets").item(i), set, robots.Scanners, robots.Monitors, robots.Crawlers); err != nil {
			return err
		}
		if slices.Contains(s.IgnoreSets[:i], set) {
			return key("sleep.ignore_sets").item(i).errorf("has %q twice: keep one", set)
		}
	}
	if len(s.Warm) > maxWindows {
		return key("sleep.warm").errorf("has %d windows: keep at most %d, with lists of days to cover several", len(s.Warm), maxWindows)
	}
	return cmp.Or(
		checkDurationOrNever("sleep.idle", s.Idle, minIdle, day),
		checkDurationOrNever("sleep.nap", s.Nap, minNap, day),
		checkDurationOrNever("sleep.hibernate", s.Hibernate, minNap, day),
		checkDuration("sleep.max_frozen", s.MaxFrozen, minMaxFrozen, day),
		checkChoice("sleep.streams", s.Streams, CountStreams, IgnoreStreams, KeepStreams),
		checkChoice("sleep.working", s.Working, CountWork, IgnoreWork),
		checkCommand("sleep.idle_command", s.IdleCommand),
		s.checkNextDue(),
	)
}

func (s Sleep) checkNextDue() error {
	if s.NextDue == "" {
		return nil
	}
	return checkLocalPath("sleep.next_due", s.NextDue)
}

func (r *Ignore) validate(k key) error {
	switch {
	case r.Path == "" && r.UserAgent == "":
		return k.errorf("has a rule that matches everything: give it a path or a user_agent")
	case len(r.Body) > maxIgnoreBody:
		return k.child("body").errorf("is over the limit of %d KiB: shorten it", maxIgnoreBody>>10)
	}
	return cmp.Or(checkPattern(k.child("path"), r.Path), checkNumber(k.child("status"), r.Status, 200, 599))
}

func (r Ready) validate(given lines) error {
	return cmp.Or(
		checkChoice("ready.check", r.Check, CheckHTTP, CheckHTTPStrict, CheckTCP, CheckPostgres, CheckRedis, CheckMariaDB,
			CheckRunning, CheckCommand, CheckAuto, CheckExit),
		checkLocalPath("ready.path", r.Path),
		r.checkCommand(),
		checkDuration("ready.timeout", r.Timeout, millisecond, day),
		r.checkSamples(given),
	)
}

func (r Ready) checkCommand() error {
	switch {
	case r.Check == CheckCommand && r.Command.IsZero():
		return key("ready.check").errorf(`is "command", but there is none: add a line like command = "./is-ready" under [ready]`)
	case r.Check != CheckCommand && !r.Command.IsZero():
		return key("ready.command").errorf(`would never run: set check = "command", or remove it`)
	}
	return checkCommand("ready.command", r.Command)
}

func (r Ready) checkSamples(given lines) error {
	const k key = "ready.samples"
	if r.Samples == 0 && !given.has(k) {
		return nil
	}
	return checkNumber(k, r.Samples, 1, maxSamples)
}
