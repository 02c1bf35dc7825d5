package status

import (
	"net/netip"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// exposure maps instances to the addresses on which they accept connections
// that bypass the edge. It is nil if the runner cannot tell.
type exposure map[name.ID][]netip.AddrPort

// publicListeners asks the runner about the given instances, or about all if none is given.
func (c *Controller) publicListeners(instances ...name.ID) exposure {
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
