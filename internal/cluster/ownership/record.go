package ownership

import (
	"bytes"
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const recordFormat = 1

var errSuperseded = errors.New("another node has taken it over")

// transferRecord is everything that an instance's next owner needs, other than its data. It is stored in
// etcd. The owner writes it for a move, and keeps it current for an instance with failover.
type transferRecord struct {
	Format int     `json:"format"`
	Epoch  uint64  `json:"epoch"`
	Writer name.ID `json:"writer"`
	// Void means that the record has no content, and exists only to keep earlier epochs from writing.
	Void bool `json:"void,omitzero"`
	// Fenced means that the owner lets the instance act only while the owner has a lease. So
	// another node may take the instance over once that lease has lapsed.
	Fenced bool `json:"fenced,omitzero"`
	// Sealed means that the record was written for a move, after the last copy of the data.
	Sealed bool `json:"sealed,omitzero"`
	Awake  bool `json:"awake,omitzero"`  // the instance was awake before the move
	Parked bool `json:"parked,omitzero"` // its data was parked before the move
	Copied bool `json:"copied,omitzero"` // the bucket must have its data

	Facts  lifecycle.Facts `json:"facts"`
	Timers []journal.Timer `json:"timers,omitempty"`
	// Halt is the failure that kept the installed version from running. It holds
	// only while the channel's pointer has that Serial.
	Halt   *rollout.Halt `json:"halt,omitzero"`
	Serial uint64        `json:"serial,omitzero"`

	unsigned bool // it was read without a valid signature, so it must be written again
}

// recordKey returns the key of an instance's transfer record. The prefix is stored in etcd, and must not change.
func recordKey(id name.ID) string { return "dossier/" + id.String() }

// readRecord returns an instance's transfer record, or nil if there is none that can be trusted.
func (s *Service) readRecord(ctx context.Context, i *catalog.Instance) (*transferRecord, catalog.Revision, error) {
	stored, revision, err := s.cfg.Cluster.Records().Get(ctx, recordKey(i.ID))
	if err != nil || stored == nil {
		return nil, 0, err
	}
	text, _, _ := bytes.Cut(stored, []byte("\n"))
	signed, err := s.signRecord(i, text)
	if err != nil {
		return nil, 0, err
	}
	unsigned := !hmac.Equal(signed, stored)
	if unsigned && s.hasWorkers() {
		s.cfg.Log.Warn("an instance's transfer record is ignored, because no owner of that instance signed it", "instance", i.Name)
		return nil, revision, nil
	}
	record, dec := &transferRecord{unsigned: unsigned}, json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields() // A field that this version does not know could be a marker.
	err = dec.Decode(record)
	if record.Format > recordFormat {
		return nil, 0, fmt.Errorf("its transfer record has the format %d, and this torpor reads %d: run a newer torpor", record.Format, recordFormat)
	}
	if err := errors.Join(err, record.Facts.Validate()); err != nil {
		return nil, 0, fmt.Errorf("read its transfer record: %w", err)
	}
	return record, revision, nil
}

// changeRecord replaces an instance's transfer record with what change returns. change
// gets nil if there is no record, and returns nil to write nothing. If a later epoch
// has written the record, changeRecord returns errSuperseded.
func (s *Service) changeRecord(ctx context.Context, i *catalog.Instance, change func(*transferRecord) *transferRecord) error {
	for {
		stored, revision, err := s.readRecord(ctx, i)
		if err != nil {
			return err
		}
		if stored != nil && stored.Epoch > i.Epoch {
			return errSuperseded
		}
		before, _ := json.Marshal(stored) // This cannot fail: the record has just been decoded.
		next := change(stored)
		if next == nil {
			return nil
		}
		next.Format, next.Epoch = recordFormat, i.Epoch
		text, err := json.Marshal(next)
		// An earlier write whose outcome is unknown may still land, unless another write changes the revision first.
		_, inDoubt := s.inDoubt.Load(i.ID)
		if err != nil || bytes.Equal(text, before) && !stored.unsigned && !inDoubt {
			return err
		}
		if text, err = s.signRecord(i, text); err != nil {
			return err
		}
		switch _, err = s.cfg.Cluster.Records().Put(ctx, recordKey(i.ID), text, revision); {
		case err == nil:
			s.inDoubt.Delete(i.ID)
			return nil
		case !errors.Is(err, catalog.ErrStale):
			s.inDoubt.Store(i.ID, nil)
			return err
		}
	}
}

// describe returns a transfer record of an instance's present state.
func (s *Service) describe(r catalog.Resolved) *transferRecord {
	// Read the facts before the timers. A step sets its alarm before its facts
	// become visible, so no alarm is missed.
	o := s.cfg.Node().Supervisor.Observe(r)
	facts := o.State.Facts
	record := &transferRecord{
		Writer: s.cfg.Cluster.Self(), Fenced: s.isFenced(r, facts.InstanceState) && s.guardsAll(r, o.State.Servers()),
		Facts: lifecycle.Facts{
			InstanceState: facts.Stopped().InstanceState, DeadlinesUnknown: facts.DeadlinesUnknown, Completed: facts.Completed, Lasting: facts.Lasting,
		},
		Timers: s.cfg.Node().Timers.List(r.ID), Halt: o.State.Rollout(o.Input).Halt(),
	}
	record.Facts.RetryOverride = rollout.RetryOverride{}
	if record.Halt != nil { // A retry override refers to this node's rollout state, so it was cleared above.
		record.Serial = o.State.Config.Offer.Pointer.Serial
	}
	return record
}

// releasesOf returns the releases that an instance runs, or could run without
// another write to its rollout state.
func (s *Service) releasesOf(r catalog.Resolved, state rollout.InstanceState) []*catalog.Release {
	all := []*catalog.Release{r.Release}
	if good := s.cfg.Catalog.Release(r.Name.App(), state.Good.Release); good != nil {
		all = append(all, good)
	}
	if state.FirstRun != nil {
		if tried := s.cfg.Catalog.Release(r.Name.App(), state.FirstRun.Version.Release); tried != nil {
			all = append(all, tried)
		}
	}
	return all
}

func failsOver(r *catalog.Release) bool { return r.Manifest.Data.Failover }

func (s *Service) isFenced(r catalog.Resolved, state rollout.InstanceState) bool {
	return !slices.ContainsFunc(s.releasesOf(r, state), func(r *catalog.Release) bool { return !failsOver(r) })
}

// guardsAll reports whether every one of the servers is fenced. A server of an earlier release may
// still be draining after the rollout state has stopped naming that release.
func (s *Service) guardsAll(r catalog.Resolved, servers []lifecycle.Launch) bool {
	return !slices.ContainsFunc(servers, func(l lifecycle.Launch) bool {
		release := s.cfg.Catalog.Release(r.Name.App(), l.Version.Release)
		return release == nil || !failsOver(release)
	})
}

// keepsRecord reports whether an instance's transfer record must be kept current, because it may fail over.
func (s *Service) keepsRecord(r catalog.Resolved, state rollout.InstanceState) bool {
	return slices.ContainsFunc(s.releasesOf(r, state), failsOver)
}
