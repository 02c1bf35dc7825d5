package types

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// BypassWarning says that visitors can reach the instance without passing the
// edge, and how to fix that. It is empty if they cannot.
func (s Status) BypassWarning() string {
	if len(s.PublicListeners) == 0 {
		return ""
	}
	return fmt.Sprintf("%s listens on %s, where visitors bypass the edge with its TLS and access rules, and do not keep it awake: "+
		"have it listen on $HOST, or close that port with a firewall", s.Instance, human.And(s.PublicListeners))
}

// Replication is the state of the bucket's copy of an instance's data.
type Replication struct {
	Bucket  string `json:"bucket"`
	OnNode  bool   `json:"on_node"` // the bucket is in the state directory, and would be lost with it
	Parked  bool   `json:"parked"`
	Current bool   `json:"current"` // the bucket has every write
	Durable bool   `json:"durable"` // responses wait until the app's earlier writes are in the bucket
	// LagMS is the age of the oldest write that the bucket may lack.
	LagMS *int64 `json:"lag_ms"`
	// CopiedAt is the time that the data would go back to if the node were lost.
	CopiedAt  *time.Time `json:"copied_at"`
	Databases []string   `json:"databases"` // the SQLite databases that the stream has found; at most 100
	Error     *string    `json:"error"`     // why the copy is falling behind
}

// Summary says in a phrase what the loss of the node would lose.
func (d *Replication) Summary() string {
	switch {
	case d.Parked && !d.Current:
		return "it is parked, and its only copy has not been seen in " + d.Bucket
	case d.Parked:
		return "the only one is in " + d.Bucket
	case d.Current:
		return "current, in " + d.Bucket
	case d.CopiedAt == nil:
		return "none yet in " + d.Bucket
	}
	if d.LagMS == nil {
		return "in " + d.Bucket + ", behind by an unknown time"
	}
	return fmt.Sprintf("in %s, %s behind", d.Bucket, human.Duration(time.Duration(*d.LagMS)*time.Millisecond))
}

func (d *Replication) redacted() *Replication {
	if d == nil {
		return nil
	}
	shown := &Replication{Bucket: withheld, OnNode: d.OnNode, Parked: d.Parked, Current: d.Current, Durable: d.Durable, LagMS: d.LagMS, CopiedAt: d.CopiedAt, Databases: []string{}}
	if d.Error != nil {
		shown.Error = new(withheld)
	}
	return shown
}

// Status is an instance at one moment. What is unknown is null.
type Status struct {
	Instance     name.Instance   `json:"instance"`
	App          name.App        `json:"app"`
	Channel      name.Channel    `json:"channel"`
	Hosts        []name.Route    `json:"hosts"`
	AddedHosts   []name.Route    `json:"added_hosts,omitempty"` // those that were added to the instance, and can be removed without a deploy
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
	HibernatesAt *time.Time      `json:"hibernates_at"`
	SleepsAt     *time.Time      `json:"sleeps_at"`
	NextWakeAt   *time.Time      `json:"next_wake_at"`
	URL          *string         `json:"url"`
	DataDir      *string         `json:"data_dir"`
	Replication  *Replication    `json:"replication"`        // null unless the instance's data is replicated
	Uncopied     []Uncopied      `json:"uncopied"`           // what the instance can write to that has no copy off the node
	Failover     *Failover       `json:"failover"`           // null unless the manifest asks for failover and the node is in a cluster
	Hibernation  *Hibernation    `json:"hibernation"`        // null unless the instance is meant to hibernate
	Database     manifest.Engine `json:"database,omitempty"` // left out unless the app is a database
	Project      name.App        `json:"project,omitempty"`  // left out unless the app is a project, or a service of one
	Preview      bool            `json:"preview"`
	ExpiresAt    *time.Time      `json:"expires_at"`
	AwakeBecause []Hold          `json:"awake_because"`
	Failure      *Failure        `json:"failure"`
	Halt         *Halt           `json:"halt"`   // the failure that keeps the installed version from running here
	Marker       name.Release    `json:"marker"` // a release that may have migrated the data, and has not settled
	Pinned       *Pinned         `json:"pinned"` // null unless the instance stays on another release than the installed one
	Swap         *Swap           `json:"swap"`
	Down         *string         `json:"down"` // why the instance is down, and what to do about it
	// PublicListeners are the addresses on which the instance's processes accept
	// connections that bypass the edge.
	PublicListeners []netip.AddrPort `json:"public_listeners"`
	// CertificateFailures has an item for each certificate of the instance's hosts whose last order failed. Lists of instances leave it out.
	CertificateFailures []CertificateFailure `json:"certificate_failures,omitempty"`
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
	// Paused is why the instance may not run on its node now, which is that etcd is unreachable.
	Paused *string `json:"paused"`
}

// Hibernation says whether an instance that is meant to hibernate does so.
type Hibernation struct {
	// Instead is the phase that the instance enters in place of hibernating, and Reason says why. Both are null if it hibernates.
	Instead *lifecycle.Phase `json:"instead"`
	Reason  *string          `json:"reason"`
	Note    *string          `json:"note"` // why part of its memory stays
}

// IsPossible reports whether nothing is known to keep the instance from hibernating. It is true of nil.
func (h *Hibernation) IsPossible() bool { return h == nil || h.Instead == nil }

// Summary returns a sentence for an instance that does not hibernate fully, and otherwise "".
func (h *Hibernation) Summary() string {
	switch {
	case !h.IsPossible() && *h.Instead == lifecycle.PhaseAsleep:
		return fmt.Sprintf("It sleeps instead of hibernating: %s.", *h.Reason)
	case !h.IsPossible():
		return fmt.Sprintf("It naps instead of hibernating: %s. `torpor doctor` checks the machine.", *h.Reason)
	case h != nil && h.Note != nil:
		return fmt.Sprintf("While it hibernates, %s.", *h.Note)
	}
	return ""
}

// Hold is one reason why an instance is awake. It has nothing to do with a hold deploy: the type
// has this name because the API's published schema does.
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

// Uncopied is data that has no copy off its node, and would be lost with the node.
type Uncopied struct {
	Kind   UncopiedKind `json:"kind"`
	Name   string       `json:"name"` // the instance's name, or the mount's source
	Reason string       `json:"reason"`
}

// UncopiedKind says how an [Uncopied] relates to the instance whose status lists it.
type UncopiedKind string

// The kinds.
const (
	UncopiedInstance   UncopiedKind = "instance"
	UncopiedDependency UncopiedKind = "dependency"
	UncopiedMount      UncopiedKind = "mount"
)

// Why explains an instance's phase.
type Why struct {
	Status
	LastWake  *journal.Event `json:"last_wake"`
	LastSleep *journal.Event `json:"last_sleep"`
	Renewers  []Renewer      `json:"renewers"` // empty for viewers, and while the instance sleeps
	Sentences []string       `json:"sentences"`
}
