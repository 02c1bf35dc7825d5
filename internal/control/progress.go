package control

import (
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/supervisor"
)

const maxPendingListed = 10

// Progress is how far instances have come with a deploy or a change of secrets.
type Progress struct {
	Running  int          `json:"running"`
	Pending  int          `json:"pending"`
	Examples []Pending    `json:"examples"` // the first few that are pending
	Failure  *Failure     `json:"failure"`
	Settled  name.Release `json:"settled"` // the latest to have settled on the channel
	Warning  string       `json:"warning,omitzero"`
}

// Pending is an instance that has not finished with a change.
type Pending struct {
	Instance name.Instance `json:"instance"`
	Doing    string        `json:"doing"`
}

// Progress sends no request to any app.
func (c *Control) Progress(scope supervisor.Scope) Progress {
	found := c.cfg.Supervisor.Progress(scope)
	p := Progress{Running: found.Running, Pending: len(found.Pending), Examples: []Pending{}, Settled: found.Settled, Warning: found.Warning}
	names := slices.Sorted(maps.Keys(found.Pending))
	for _, n := range names[:min(len(names), maxPendingListed)] {
		p.Examples = append(p.Examples, Pending{Instance: n, Doing: doing(found.Pending[n])})
	}
	if r, ok := c.cfg.Catalog.Resolve(found.Failed); ok && found.Failure.Version == supervisor.Installed(r) {
		p.Failure = c.describeFailure(r, found.Failure, true)
	}
	return p
}

func doing(s lifecycle.State) string {
	switch release := s.Launch.Version.Release; s.Phase() {
	case lifecycle.PhaseAwake:
		if s.Launch.Version == s.Config.Version {
			return "serving " + release.String() + " and settling"
		}
		return "still serving " + release.String()
	case lifecycle.PhaseStopping:
		return "stopping " + release.String()
	default:
		return "starting " + s.Config.Version.Release.String()
	}
}
