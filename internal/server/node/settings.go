package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// CheckSettings says why a node would refuse these settings, if it would. It changes nothing.
func (c Config) CheckSettings() error {
	taken := make(map[string]string)
	for _, a := range c.requiredPorts() {
		if other := taken[a.Address]; other != "" && !strings.HasSuffix(a.Address, ":0") {
			return fault.Invalid.Errorf("--%s and --%s are both %s: give each a port of its own", other, a.Setting, a.Address)
		}
		taken[a.Address] = a.Setting
	}
	return cmp.Or(c.check(), c.checkBucket(), c.checkCluster(), c.Webhook.check())
}

// Port is an address on which the settings tell the node to listen.
type Port struct {
	Setting, Address string
	Optional         bool // the node starts even if it cannot listen there
}

// Ports returns every address on which a node with these settings listens.
func (c Config) Ports() []Port {
	all := []Port{{Setting: "http", Address: c.HTTP}}
	if c.HTTPS != "" {
		all = append(all, Port{Setting: "https", Address: c.HTTPS})
	}
	if c.API != NoAPI {
		all = append(all, Port{Setting: "api", Address: c.API, Optional: c.API == DefaultAPI})
	}
	if c.inCluster() {
		all = append(all, Port{Setting: "peer", Address: c.Peer})
	}
	return all
}

// requiredPorts returns the ports that the node cannot start without.
func (c Config) requiredPorts() []Port {
	return slices.DeleteFunc(c.Ports(), func(p Port) bool { return p.Optional })
}
