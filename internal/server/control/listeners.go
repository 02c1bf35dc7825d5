package control

import (
	"fmt"
	"net/netip"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// exposure maps instances to the addresses on which they accept connections
// that bypass the edge. It is nil if the runner cannot tell.
type exposure map[name.ID][]netip.AddrPort

// publicListeners asks the runner about the given instances, or about all if none is given.
func (c *Control) publicListeners(instances ...name.ID) exposure {
	surveyor, ok := c.cfg.Runner.(runner.Surveyor)
	if !ok {
		return nil
	}
	found, _ := surveyor.PublicListeners(instances...) // The node warned at its start if this cannot work.
	return found
}

func (e exposure) of(instance name.ID) []netip.AddrPort {
	if e != nil && e[instance] == nil {
		return []netip.AddrPort{}
	}
	return e[instance]
}

// BypassWarning says that visitors can reach the instance without passing the
// edge, and how to fix that. It is empty if they cannot.
func (s Status) BypassWarning() string {
	if len(s.PublicListeners) == 0 {
		return ""
	}
	return fmt.Sprintf("%s listens on %s, where visitors bypass the edge with its TLS and access rules, and do not keep it awake: "+
		"have it listen on $HOST, or close that port with a firewall", s.Instance, human.And(s.PublicListeners))
}
