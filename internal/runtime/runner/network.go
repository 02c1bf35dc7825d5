package runner

import (
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Network is a network that a container joins. The zero value is the node's own, which has every container that is in no project.
type Network struct {
	Project name.Instance
	manifest.ProjectNetwork
}

// Networks returns the networks of a service's containers. It returns none for any other app.
func Networks(m *manifest.Manifest, instance name.Instance) (all []Network) {
	for _, n := range m.Networks {
		all = append(all, Network{Project: m.ProjectOf(instance), ProjectNetwork: n})
	}
	return all
}

// Visited returns the network as a container joins it that only connects to others there.
func (n Network) Visited() Network {
	n.Aliases, n.Address = nil, ""
	return n
}

// Is reports whether two values describe the same network.
func (n Network) Is(other Network) bool { return n.Project == other.Project && n.Name == other.Name }
