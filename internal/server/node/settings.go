package node

import (
	"cmp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// CheckSettings says why a node would refuse these settings, if it would. It changes nothing.
func (c Config) CheckSettings() error {
	taken := make(map[string]string)
	for _, a := range c.addresses() {
		if other := taken[a.address]; other != "" && !strings.HasSuffix(a.address, ":0") {
			return fault.Invalid.Errorf("--%s and --%s are both %s: give each a port of its own", other, a.setting, a.address)
		}
		taken[a.address] = a.setting
	}
	return cmp.Or(c.check(), c.checkBucket(), c.checkCluster(), c.Webhook.check())
}

type listenSetting struct{ setting, address string }

// addresses returns the addresses that the node must be able to listen on in order to start.
func (c Config) addresses() []listenSetting {
	all := []listenSetting{{"http", c.HTTP}}
	if c.HTTPS != "" {
		all = append(all, listenSetting{"https", c.HTTPS})
	}
	if c.API != NoAPI && c.API != DefaultAPI {
		all = append(all, listenSetting{"api", c.API})
	}
	if c.inCluster() {
		all = append(all, listenSetting{"peer", c.Peer})
	}
	return all
}
