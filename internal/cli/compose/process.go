package compose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func (c *conversion) setProcess() {
	s := c.service
	c.doc.WorkingDir = s.WorkingDir
	c.doc.Entrypoint = s.Entrypoint
	c.doc.Command = s.Command
	c.doc.User = s.User
	if s.Entrypoint != nil && len(s.Entrypoint) == 0 {
		// An entrypoint also replaces the image's command, so this runs the same thing.
		c.doc.Entrypoint, c.doc.Command = s.Command, nil
	}
	if len(c.doc.Entrypoint)+len(c.doc.Command) == 0 && (s.Entrypoint != nil || s.Command != nil) {
		c.refusef("command", "is empty, or entrypoint is, and the image's own would run: write out the command")
	}
	c.doc.Stop.Signal = s.StopSignal
	if s.StopGracePeriod != nil {
		c.doc.Stop.Grace = manifest.Duration(time.Duration(*s.StopGracePeriod)).String()
	}
	for _, d := range s.Devices {
		if !strings.HasPrefix(d.Source, "/dev/") || cmp.Or(d.Target, d.Source) != d.Source || cmp.Or(d.Permissions, "rwm") != "rwm" {
			c.refusef("devices", "%s can be given only whole, and at its own path", d.Source)
			continue
		}
		c.doc.Devices = append(c.doc.Devices, d.Source)
	}
	c.setRestart()
	if replicas := s.GetScale(); replicas > 1 {
		c.doc.Scale.Min = replicas
	}
}

func (c *conversion) setRestart() {
	policy, _, _ := strings.Cut(c.service.Restart, ":")
	if deploy := c.service.Deploy; deploy != nil && deploy.RestartPolicy != nil {
		policy = cmp.Or(deploy.RestartPolicy.Condition, "any")
	}
	switch policy {
	case "", types.RestartPolicyNo, "none":
	case types.RestartPolicyOnFailure:
		c.doc.Restart = string(manifest.RestartOnFailure)
	case types.RestartPolicyAlways, types.RestartPolicyUnlessStopped, "any":
		c.doc.Restart = string(manifest.RestartAlways)
	default:
		c.refusef("restart", "is %q: use no, always, on-failure or unless-stopped", policy)
	}
}

// setOptions sets what the engine gets unchanged.
func (c *conversion) setOptions() {
	s := c.service
	o := options{
		Hostname: s.Hostname, Domainname: s.DomainName, ExtraHosts: slices.Sorted(slices.Values(s.ExtraHosts.AsList(":"))),
		DNS: s.DNS, DNSSearch: s.DNSSearch, DNSOptions: s.DNSOpts, Tmpfs: s.Tmpfs, GroupAdd: s.GroupAdd,
		CapDrop: s.CapDrop, CapAdd: s.CapAdd, Privileged: s.Privileged,
		Init: s.Init != nil && *s.Init, ReadOnly: s.ReadOnly, StdinOpen: s.StdinOpen, TTY: s.Tty,
	}
	for _, resource := range slices.Sorted(maps.Keys(s.Ulimits)) {
		limit := s.Ulimits[resource]
		o.Ulimits = append(o.Ulimits, fmt.Sprintf("%s=%d:%d", resource, cmp.Or(limit.Single, limit.Soft), cmp.Or(limit.Single, limit.Hard)))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Sysctls)) {
		o.Sysctls = append(o.Sysctls, key+"="+s.Sysctls[key])
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if !isTraefikLabel(key) {
			o.Labels = append(o.Labels, key+"="+s.Labels[key])
		}
	}
	for _, option := range s.SecurityOpt {
		switch plain := strings.Replace(option, "=", ":", 1); {
		case plain == "no-new-privileges" || plain == "no-new-privileges:true":
			o.NoNewPrivileges = true
		case plain == "no-new-privileges:false":
		case strings.HasPrefix(plain, "seccomp:") && plain != "seccomp:unconfined":
			c.refusef("security_opt", "a seccomp profile in a file cannot be shipped")
		default:
			o.SecurityOpt = append(o.SecurityOpt, option)
		}
	}
	if s.Logging != nil && !slices.Contains([]string{"", "json-file", "local", "none"}, s.Logging.Driver) {
		c.refusef("logging", "the output goes to `torpor logs`, and cannot go to %s", s.Logging.Driver)
	}
	c.doc.Container = o
}

func (c *conversion) setLimits() {
	s := c.service
	var limits types.Resource
	if s.Deploy != nil && s.Deploy.Resources.Limits != nil {
		limits = *s.Deploy.Resources.Limits
	}
	c.doc.ShmSize = size(s.ShmSize)
	c.doc.Limits.Memory = size(cmp.Or(s.MemLimit, limits.MemoryBytes))
	c.doc.Limits.CPU = cmp.Or(s.CPUS, float32(limits.NanoCPUs))
	c.doc.Limits.PIDs = max(0, cmp.Or(s.PidsLimit, limits.Pids))
}

func size(n types.UnitBytes) string {
	const mebibyte = 1 << 20
	switch {
	case n <= 0:
		return ""
	case n%mebibyte == 0:
		return fmt.Sprintf("%dMiB", n/mebibyte)
	}
	return strconv.FormatInt(int64(n), 10)
}

// setReady chooses the readiness check. A service that runs a command of its own in an image, and has no
// port, is probably a worker. The image's health check and ports are then those of some other program.
func (c *conversion) setReady() {
	s, ready := c.service, &c.doc.Ready
	check := cmp.Or(s.HealthCheck, new(types.HealthCheckConfig))
	command := manifest.HealthCommand(check.Test)
	isDisabled := check.Disable || len(check.Test) > 0 && command.IsZero()
	hasOwnProgram := len(s.Entrypoint) > 0 || len(s.Command) > 0 && !strings.HasPrefix(s.Command[0], "-")
	mayBeWorker := hasOwnProgram && !c.isHTTP && len(s.Ports)+len(s.Expose) == 0 && !c.mustBeHealthy
	switch {
	case c.runsOnce:
		ready.Check = manifest.CheckExit
	case !command.IsZero() && !isDisabled:
		ready.Check, ready.Command = manifest.CheckCommand, command.Argv()
	case mayBeWorker && c.sharesImageWithServer():
		ready.Check = manifest.CheckRunning
	default:
		ready.Image = !mayBeWorker && !isDisabled
	}
	if check.StartPeriod != nil && time.Duration(*check.StartPeriod) > manifest.Default().Ready.Timeout.Std()/2 {
		ready.Timeout = manifest.Duration(2 * time.Duration(*check.StartPeriod)).String()
	}
}

// sharesImageWithServer reports whether another service runs the same image, and serves HTTP or runs the image's own command.
func (c *conversion) sharesImageWithServer() bool {
	return slices.ContainsFunc(c.ordered, func(service string) bool {
		other := c.services[service]
		return other != c && c.hasImageOf(other) && (other.isHTTP || len(other.service.Entrypoint)+len(other.service.Command) == 0)
	})
}
