package control

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// Status is an instance at one moment. What is unknown is null.
type Status struct {
	Instance     name.Instance   `json:"instance"`
	App          name.App        `json:"app"`
	Channel      name.Channel    `json:"channel"`
	Hosts        []name.Host     `json:"hosts"`
	Node         string          `json:"node"`
	Phase        lifecycle.Phase `json:"phase"`
	Installed    name.Release    `json:"installed"`
	Serving      name.Release    `json:"serving"`
	Good         name.Release    `json:"good"`
	Replicas     *int            `json:"replicas"` // how many replicas take requests
	InFlight     *int            `json:"in_flight"`
	Waiting      *int            `json:"waiting"`
	IdleMS       *int64          `json:"idle_ms"`
	NapsAt       *time.Time      `json:"naps_at"`
	SleepsAt     *time.Time      `json:"sleeps_at"`
	NextWakeAt   *time.Time      `json:"next_wake_at"`
	URL          *string         `json:"url"`
	DataDir      *string         `json:"data_dir"`
	Replication  *Replication    `json:"replication"` // null unless the instance's data is replicated
	Uncopied     []Uncopied      `json:"uncopied"`    // what the instance can write to that has no copy off the node
	Failover     *Failover       `json:"failover"`    // null unless the manifest asks for failover and the node is in a cluster
	Preview      bool            `json:"preview"`
	ExpiresAt    *time.Time      `json:"expires_at"`
	AwakeBecause []Hold          `json:"awake_because"`
	Failure      *Failure        `json:"failure"`
	Halt         *Halt           `json:"halt"`   // the failure that keeps the installed version from running here
	Marker       name.Release    `json:"marker"` // a release that may have migrated the data, and has not settled
	Swap         *Swap           `json:"swap"`
	Down         *string         `json:"down"` // why the instance is down, and what to do about it
	// PublicListeners are the addresses on which the instance's processes accept
	// connections that bypass the edge.
	PublicListeners []netip.AddrPort `json:"public_listeners"`
	// Incomplete is set if the owner could not be asked, and says why. The status
	// then has only what the catalog knows.
	Incomplete *string `json:"incomplete"`
}

// PhaseUnknown is the phase in a status that is incomplete.
const PhaseUnknown lifecycle.Phase = "unknown"

// Failover says whether another node would take an instance over now.
type Failover struct {
	Armed  bool    `json:"armed"`
	Reason *string `json:"reason"` // why failover is not armed
}

// Hold is one reason why an instance is awake.
type Hold struct {
	Code   lifecycle.AwakeCode `json:"code"`
	Detail string              `json:"detail"`
}

// Swap is how an instance's last swap or first run was done.
type Swap struct {
	Mode rollout.Mode `json:"mode"`
	// Declined is why the old and new servers did not overlap, though the manifest allows an overlap.
	Declined *Declined `json:"declined"`
}

// Declined is a reason not to overlap.
type Declined struct {
	Code   rollout.Decline `json:"code"`
	Detail string          `json:"detail"`
}

var declines = map[rollout.Decline]string{
	rollout.FixedPort:  "two launches cannot listen on one fixed port",
	rollout.NoListener: "it takes no requests, so an overlap would only do its work twice",
}

// describeFully returns an instance's status, with the details that are too
// slow to find for every instance in a list.
func (c *Control) describeFully(r catalog.Resolved, o supervisor.Observation) Status {
	s := c.describe(r, o, true)
	s.PublicListeners = c.publicListeners(r.ID).of(r.ID)
	if s.Failover != nil && s.Failover.Armed {
		if err := c.checkSuccessor(r); err != nil {
			s.Failover = &Failover{Reason: new(err.Error())}
		}
	}
	return s
}

func (c *Control) describe(r catalog.Resolved, o supervisor.Observation, withOutput bool) Status {
	state, in := o.State, o.Input
	s := c.describeRecord(r)
	s.Phase = state.Phase()
	s.Serving = state.Serving()
	s.Good = state.Facts.Good.Release
	s.Replicas = new(0)
	s.InFlight = new(in.Traffic.InFlight + in.Traffic.Lingering)
	s.Waiting = new(in.Traffic.Waiting)
	s.DataDir = new(c.cfg.Workspace.DataDir(r.Name, r.ID))
	s.Replication = c.replicationOf(r)
	s.Failover = c.failoverOf(r)
	s.Uncopied = c.uncopiedOf(r, withOutput)
	if s.Phase == lifecycle.PhaseAsleep && s.Replication != nil && s.Replication.Parked {
		s.Phase = lifecycle.PhaseParked
	}
	switch f := state.Facts.Failure; {
	case f != nil && f.FirstRun && f.Version.Release != s.Installed: // The channel no longer points to the release that failed.
	case withOutput:
		s.Failure = c.quoteFailure(r.Name, f)
	default:
		s.Failure = describeFailure(r.Name, f)
	}
	s.describeRollout(state.Rollout(in))
	if s.Phase == lifecycle.PhaseDown {
		s.Down = new(c.explainDown(r, o))
	}
	for _, h := range state.AwakeReasons(in) {
		if detail := state.Explain(h, in); detail != "" {
			s.AwakeBecause = append(s.AwakeBecause, Hold{Code: h.Code, Detail: detail})
		}
	}
	if s.Serving != 0 {
		*s.Replicas = max(state.Launch.Replicas, 1)
	}
	if !in.Timers.Due.IsZero() && !r.Stopped {
		s.NextWakeAt = new(in.Timers.Due.UTC())
	}
	if s.Phase != lifecycle.PhaseAwake && s.Phase != lifecycle.PhaseNapping {
		return s
	}
	s.IdleMS = new(int64(0))
	if *s.InFlight == 0 {
		*s.IdleMS = in.Now.Sub(state.IdleSince(in)).Milliseconds()
	}
	if at, ok := state.NapsAt(in); ok && s.Phase == lifecycle.PhaseAwake {
		s.NapsAt = new(at.UTC())
	}
	if at, ok := state.SleepsAt(in); ok {
		s.SleepsAt = new(at.UTC())
	}
	return s
}

// describeRecord returns the part of a status that the catalog knows.
func (c *Control) describeRecord(r catalog.Resolved) Status {
	return Status{
		Instance: r.Name, App: r.Name.App(), Channel: r.Channel, Node: c.nameOf(r.Node), Installed: r.Release.Number,
		Hosts: c.cfg.Site.Hosts(r.Instance, r.Release.Manifest), URL: c.cfg.Site.URL(r),
		Preview: r.IsPreview(), ExpiresAt: expiryOf(r.Instance), AwakeBecause: []Hold{}, Uncopied: []Uncopied{},
	}
}

func (c *Control) describeUnknown(r catalog.Resolved, why error) Status {
	s := c.describeRecord(r)
	s.Phase, s.Incomplete = PhaseUnknown, new(why.Error())
	return s
}

func (c *Control) failoverOf(r catalog.Resolved) *Failover {
	if c.cfg.Ownership == nil || !r.Release.Manifest.Data.Failover {
		return nil
	}
	armed, whyNot := c.cfg.Ownership.Failover(r)
	return &Failover{Armed: armed, Reason: orNull(whyNot)}
}

// checkSuccessor is for an instance whose own failover is armed. It returns why no
// other node would take the instance over, or nil if one would.
func (c *Control) checkSuccessor(r catalog.Resolved) error {
	group := c.cfg.Ownership.GroupOf(r)
	for _, member := range group {
		if armed, _ := c.cfg.Ownership.Failover(member); !armed {
			return fmt.Errorf("it must stay with %s, which would not be taken over", member.Name)
		}
	}
	others := slices.DeleteFunc(c.cfg.Ownership.Nodes(), func(n placement.Node) bool { return n.ID == r.Node })
	if len(others) == 0 {
		return errors.New("there is no other node")
	}
	_, err := others.Place(group.Demands()...)
	return err
}

// describeRollout adds an instance's marker, halt and last swap to its status.
func (s *Status) describeRollout(decision rollout.Decision) {
	if marker := decision.ActiveMarker(); marker != nil {
		s.Marker = marker.Release
	}
	if record := decision.Halt(); record != nil {
		s.Halt = haltOf(*record, s.Channel)
	}
	if swap := decision.Swap; swap.Mode != "" {
		s.Swap = &Swap{Mode: swap.Mode}
		if swap.Declined != "" {
			s.Swap.Declined = &Declined{Code: swap.Declined, Detail: declines[swap.Declined]}
		}
	}
}
