package manifest

import (
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
)

// HostOf returns the automatic host name of an instance on a node with the given domain. It does not validate
// the result: a template that joins long names in one label can give a host that [name.ParseHost] would refuse.
func (m *Manifest) HostOf(inst name.Instance, domain name.Host) name.Host {
	if inst.IsDefault() {
		return name.Host(string(inst.App()) + "." + string(domain))
	}
	return name.Host(fillHost(m.InstanceHost, inst, domain))
}

func fillHost(template string, inst name.Instance, domain name.Host) string {
	host := strings.ReplaceAll(template, "{instance}", inst.Local())
	host = strings.ReplaceAll(host, "{app}", string(inst.App()))
	return strings.ReplaceAll(host, "{domain}", string(domain))
}
