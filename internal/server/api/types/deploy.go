package types

import (
	"fmt"
	"io"
	"time"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Channel is a named pointer to a release, which instances follow.
type Channel struct {
	Channel   name.Channel `json:"channel"`
	Release   name.Release `json:"release"`
	Previous  name.Release `json:"previous"`  // the release that a rollback would go to
	Instances int          `json:"instances"` // how many instances follow the channel
}

// Fork asks for a preview with a copy of another instance's data.
type Fork struct {
	Name string `json:"name"` // the part after APP/
	Moment
	TTL manifest.Duration `json:"ttl,omitzero"` // as in [Preview]
}

// DefaultTTL is how long a preview lasts after its last deploy.
const DefaultTTL = 7 * 24 * time.Hour

// Preview asks for a preview to run a release.
type Preview struct {
	Promotion
	TTL manifest.Duration `json:"ttl,omitzero"` // from now; [DefaultTTL] if left out
	// Env changes the preview's own secrets, so that a new preview never runs without them.
	Env *EnvChange `json:"env,omitzero"`
}

// Progress is how far instances have come with a deploy or a change of secrets.
type Progress struct {
	Running  int       `json:"running"`
	Pending  int       `json:"pending"`
	Examples []Pending `json:"examples"` // a few pending instances; those still in the rollout queue come last
	Trying   int       `json:"trying"`   // how many instances are in a first run, which may yet fail

	// These are set only when the query names a channel and no instance.
	Instances int      `json:"instances"` // how many instances follow the channel
	Done      int      `json:"done"`      // how many of them have settled on its release
	Asleep    int      `json:"asleep"`    // how many have yet to run the release, and its migration, and will when they next wake
	Failed    []Failed `json:"failed"`    // those on which the release has failed since the change; at most 1,000 for each node

	Installed name.Release `json:"installed"` // the channel's release now, which a later change may have replaced
	Settled   name.Release `json:"settled"`   // the installed release, once it has settled in the scope since its promotion

	Failure *Failure `json:"failure"`          // what has stopped the change; a tolerated failure is only in Failed
	Outcome string   `json:"outcome,omitzero"` // after a failure: what serves now, and what to do next
	Warning string   `json:"warning,omitzero"`
}

// Failed is an instance on which a release has failed.
type Failed struct {
	*Failure
	Down   bool   `json:"down"`
	Remedy string `json:"remedy"` // the commands for this instance alone
}

// Pinned is an instance that stays on another release than its channel's.
type Pinned struct {
	Instance name.Instance `json:"instance"`
	Release  name.Release  `json:"release"`
	Reason   string        `json:"reason"`
	Remedy   string        `json:"remedy"` // the command that makes it follow its channel
}

// Summary says where the instance stays, why, and how to change that.
func (p Pinned) Summary() string {
	return fmt.Sprintf("%s stays on %s: %s. %s", p.Instance, p.Release, p.Reason, p.Remedy)
}

// Pending is an instance that has not finished with a change.
type Pending struct {
	Instance name.Instance `json:"instance"`
	Doing    string        `json:"doing"`
	Queued   bool          `json:"queued"` // it is waiting in the rollout queue
}

// ProgressQuery selects the instances whose progress is wanted.
type ProgressQuery struct {
	App      name.App
	Channel  name.Channel  // empty for any
	Instance name.Instance // empty for any
	Since    time.Time     // when the change was made
}

// Promotion asks for a channel to point to a release.
type Promotion struct {
	Release name.Release `json:"release"`
	// Retry lifts the release's halt.
	Retry bool `json:"retry,omitzero"`
	// IfNewest refuses the promotion if another deploy has promoted a later release meanwhile.
	IfNewest bool `json:"if_newest,omitzero"`
	// NoWake leaves the release untried if every instance is asleep.
	NoWake bool `json:"no_wake,omitzero"`
	// Eager wakes every sleeping instance, a few at a time, for its first run of the release.
	Eager bool `json:"eager,omitzero"`
	// ReuseData is as in [InstanceChange]. It applies if the promotion makes the default instance.
	ReuseData bool `json:"reuse_data,omitzero"`
	// Seed names uploaded files with which to fill the data directory of the
	// default instance, or of the preview.
	Seed name.ID `json:"seed,omitzero"`
}

// Promoted is the result of a promotion, a rollback or a retry.
type Promoted struct {
	App         name.App      `json:"app"`
	Channel     name.Channel  `json:"channel"`
	Release     name.Release  `json:"release"`
	At          time.Time     `json:"at"`                // pass this as "since" when asking for progress
	Instances   int           `json:"instances"`         // how many instances follow the channel
	Instance    name.Instance `json:"instance,omitzero"` // the first of those instances by name
	URL         *string       `json:"url"`               // that instance's address
	ExpiresAt   *time.Time    `json:"expires_at"`        // set if that instance is a preview
	Untried     int           `json:"untried"`           // how many followers have not settled on the release
	Trying      bool          `json:"trying"`            // whether any follower is about to run the release
	Halt        *Halt         `json:"halt"`              // an earlier failure that keeps the release from some followers
	Notice      string        `json:"notice,omitzero"`
	Restored    []Restored    `json:"restored,omitzero"` // what a rollback with restore_data has restored
	Pinned      []Pinned      `json:"pinned,omitzero"`   // the followers that stay on another release, by name; at most 1,000
	PinnedCount int           `json:"pinned_count"`      // how many such followers there are in all
}

// Release is one version of an app: its files or image, and its manifest.
type Release struct {
	App       name.App       `json:"app"`
	Release   name.Release   `json:"release"`
	Created   time.Time      `json:"created"`
	Digest    string         `json:"digest"`
	Files     int            `json:"files"`
	Bytes     int64          `json:"bytes"`
	Channels  []name.Channel `json:"channels"` // the channels that point to it
	Swap      manifest.Swap  `json:"swap"`     // "auto" if the mode depends on whether an instance has files
	State     ReleaseState   `json:"state"`
	Instances int            `json:"instances"`          // how many instances have it as their good release, on the nodes that answer
	Uncounted int            `json:"uncounted,omitzero"` // how many more may have: they are moving, or their nodes do not answer
	Halt      *Halt          `json:"halt,omitzero"`      // set if the release was halted by an instance that the caller may see
	Preview   name.Instance  `json:"preview,omitzero"`   // the preview that it was built for
	Commit    *commit.Commit `json:"commit,omitzero"`    // set if it came from a push or a checkout; viewers get only the id
	Warnings  []string       `json:"warnings,omitzero"`  // only in the answer to a ship
}

// ReleaseState is what the nodes that answer know about a release.
type ReleaseState string

// The states.
const (
	Untried ReleaseState = "untried"
	Settled ReleaseState = "settled"
	Halted  ReleaseState = "halted"
)

// Rollback asks for a channel, or one instance, to go back to an earlier release, even if the data may have been migrated since.
type Rollback struct {
	// Release defaults to the last release that worked before the installed one.
	Release name.Release `json:"release,omitzero"`
	// Force lifts an instance's marker even if its good release is not the target. It has no
	// effect on a channel with several instances.
	Force bool `json:"force,omitzero"`
	// RestoreData also restores the snapshot that was taken when each instance left the target release.
	RestoreData bool `json:"restore_data,omitzero"`
	// Retry and NoWake are as in [Promotion].
	Retry  bool `json:"retry,omitzero"`
	NoWake bool `json:"no_wake,omitzero"`
}

// Seed names files that have been uploaded to fill a data directory.
type Seed struct {
	ID name.ID `json:"seed"`
}

// Shipment is a bundle that is to become a release.
type Shipment struct {
	App    name.App
	Bundle io.Reader
	// Channel, unless empty, is the channel that the release is meant for. If the release
	// could not claim its hosts there, it is refused before the build.
	Channel name.Channel
	// Preview, unless empty, is the preview that the release is for. It replaces Channel. The
	// release is then built with the previews' user, secrets and cache.
	Preview name.Instance
	Swap    manifest.Swap  // unless empty, it replaces the manifest's deploy.swap
	Commit  *commit.Commit // nil unless the files come from git
	// Digest is called once the bundle has been read. It returns the digest that
	// the sender computed, or "" if the sender gave none.
	Digest func() string
	Output func(lines []string) // gets what the build prints
}

// DigestTrailer may follow a bundle, with the digest that its sender computed.
const DigestTrailer = "Torpor-Digest"

// ShipLine is a line of the stream that answers a bundle: first what the build
// prints, then the release.
type ShipLine struct {
	Output  *string  `json:"output,omitzero"`
	Release *Release `json:"release,omitzero"`
}
