package ownership

import (
	"bytes"
	"context"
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

const dossierFormat = 1

var errSuperseded = errors.New("another node has taken it over")

// dossier is all that belongs to an instance but its data.
type dossier struct {
	Format int     `json:"format"`
	Epoch  uint64  `json:"epoch"`
	Writer name.ID `json:"writer"`
	// Void says that it is there only for its epoch.
	Void bool `json:"void,omitzero"`
	// Fenced says that the owner runs nothing of it without a lease, so that another node may take it over.
	Fenced bool `json:"fenced,omitzero"`
	// Sealed says that it was written for a move, after the last copy of the data.
	Sealed bool `json:"sealed,omitzero"`
	Awake  bool `json:"awake,omitzero"`  // before that move
	Parked bool `json:"parked,omitzero"` // likewise
	Copied bool `json:"copied,omitzero"` // the bucket must then have its data

	Facts  lifecycle.Facts `json:"facts"`
	Timers []journal.Timer `json:"timers,omitempty"`
	// Halt is the failure that kept the installed version from it, while its channel had that Serial.
	Halt   *rollout.Record `json:"halt,omitzero"`
	Serial uint64          `json:"serial,omitzero"`
}

func dossierKey(id name.ID) string { return "dossier/" + id.String() }

// readDossier returns nil if there is none.
func (s *Service) readDossier(ctx context.Context, id name.ID) (*dossier, catalog.Revision, error) {
	text, revision, err := s.cfg.Cluster.Records().Get(ctx, dossierKey(id))
	if err != nil || text == nil {
		return nil, 0, err
	}
	d, dec := new(dossier), json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields() // What it overlooked could be a marker.
	err = dec.Decode(d)
	if d.Format > dossierFormat {
		return nil, 0, fmt.Errorf("its record has the format %d, and this torpor reads %d: run a newer torpor", d.Format, dossierFormat)
	}
	if err := errors.Join(err, d.Facts.Validate()); err != nil {
		return nil, 0, fmt.Errorf("read its record: %w", err)
	}
	return d, revision, nil
}

// changeDossier replaces an instance's with what change makes of it, unless one of a later
// epoch has been written. change gets nil if there is none, and returns nil to write nothing.
func (s *Service) changeDossier(ctx context.Context, i *catalog.Instance, change func(*dossier) *dossier) error {
	for {
		stored, revision, err := s.readDossier(ctx, i.ID)
		if err != nil {
			return err
		}
		if stored != nil && stored.Epoch > i.Epoch {
			return errSuperseded
		}
		before, _ := json.Marshal(stored) // It has just been decoded.
		next := change(stored)
		if next == nil {
			return nil
		}
		next.Format, next.Epoch = dossierFormat, i.Epoch
		text, err := json.Marshal(next)
		if err != nil || bytes.Equal(text, before) {
			return err
		}
		if _, err = s.cfg.Cluster.Records().Put(ctx, dossierKey(i.ID), text, revision); !errors.Is(err, catalog.ErrStale) {
			return err
		}
	}
}

// describe returns an instance's dossier as it is now.
func (s *Service) describe(r catalog.Resolved) *dossier {
	o := s.cfg.Node().Supervisor.Observe(r) // Before the timers: a step sets its alarm before its facts can be read.
	facts := o.State.Facts
	d := &dossier{
		Writer: s.cfg.Cluster.Self(), Fenced: s.isFenced(r, facts.InstanceState) && s.guardsAll(r, o.State.Servers()),
		Facts:  lifecycle.Facts{InstanceState: facts.Stopped().InstanceState, Unproven: facts.Unproven},
		Timers: s.cfg.Node().Timers.List(r.ID), Halt: o.State.Rollout(o.Input).Halt(),
	}
	d.Facts.RetryOverride = rollout.RetryOverride{}
	if d.Halt != nil { // A pardon is from this node's book.
		d.Serial = o.State.Config.Offer.Pointer.Serial
	}
	return d
}

// releasesOf returns those that an instance runs, or could with no further change to its standing.
func (s *Service) releasesOf(r catalog.Resolved, standing rollout.InstanceState) []*catalog.Release {
	all := []*catalog.Release{r.Release}
	if good := s.cfg.Catalog.Release(r.Name.App(), standing.Good.Release); good != nil {
		all = append(all, good)
	}
	if standing.FirstRun != nil {
		if tried := s.cfg.Catalog.Release(r.Name.App(), standing.FirstRun.Version.Release); tried != nil {
			all = append(all, tried)
		}
	}
	return all
}

func failsOver(r *catalog.Release) bool { return r.Manifest.Data.Failover }

func (s *Service) isFenced(r catalog.Resolved, standing rollout.InstanceState) bool {
	return !slices.ContainsFunc(s.releasesOf(r, standing), func(r *catalog.Release) bool { return !failsOver(r) })
}

// guardsAll reports whether every server is behind the fence. One of another release may outlast its standing, while it drains.
func (s *Service) guardsAll(r catalog.Resolved, servers []lifecycle.Launch) bool {
	return !slices.ContainsFunc(servers, func(l lifecycle.Launch) bool {
		release := s.cfg.Catalog.Release(r.Name.App(), l.Version.Release)
		return release == nil || !failsOver(release)
	})
}

// keepsDossier reports whether an instance's dossier must be kept current.
func (s *Service) keepsDossier(r catalog.Resolved, standing rollout.InstanceState) bool {
	return slices.ContainsFunc(s.releasesOf(r, standing), failsOver)
}
