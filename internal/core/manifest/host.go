package manifest

import (
	"slices"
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
	host := strings.ReplaceAll(template, instancePlaceholder, inst.Local())
	host = strings.ReplaceAll(host, "{app}", string(inst.App()))
	return strings.ReplaceAll(host, "{domain}", string(domain))
}

// ReservesHost reports whether a claim on a host or a wildcard would take from the app a name that it has, or
// could give to an instance other than claimant. That is one of its own hosts, an automatic host, or a
// wildcard over automatic hosts.
func (m *Manifest) ReservesHost(host name.Host, claimant name.Instance, domain name.Host) bool {
	if !m.HasHosts() {
		return false
	}
	own := m.HostOf(m.Name.Default(), domain)
	template := fillHost(m.InstanceHost, name.Instance(m.Name+"/"+instancePlaceholder), domain)
	suffix, isWildcard := strings.CutPrefix(string(host), "*")
	if host == own || slices.Contains(m.Hosts, host) || isWildcard && strings.HasSuffix(string(own), suffix) {
		return true
	}
	if isWildcard { // Compare only the labels that the wildcard spells out.
		labels, spelt := strings.Split(template, "."), strings.Count(suffix, ".")
		if len(labels) <= spelt {
			return false
		}
		template = "." + strings.Join(labels[len(labels)-spelt:], ".")
	}
	if !strings.Contains(template, instancePlaceholder) {
		return template == suffix
	}
	owner, err := m.Name.Instance(localNameIn(suffix, template))
	return err == nil && owner != claimant
}

const instancePlaceholder = "{instance}"

// localNameIn returns the text that turns a template into host when it replaces
// every {instance}. It returns "" if there is no such text.
func localNameIn(host, template string) string {
	count, start := strings.Count(template, instancePlaceholder), strings.Index(template, instancePlaceholder)
	length := (len(host) - len(template) + count*len(instancePlaceholder)) / count
	if length <= 0 {
		return ""
	}
	local := host[start : start+length]
	if strings.ReplaceAll(template, instancePlaceholder, local) != host {
		return ""
	}
	return local
}
