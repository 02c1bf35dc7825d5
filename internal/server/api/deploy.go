package api

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// maxPadding is how much may come between a bundle and its trailer.
const maxPadding = 1 << 20

func (s server) listReleases(out *reply, in *request) error {
	releases, err := s.control.Deploy.Releases(in.Context(), in.app)
	if in.caller.Previews {
		releases = slices.DeleteFunc(releases, func(r types.Release) bool { return r.Preview == "" })
	}
	for n := 0; n < len(releases) && in.isViewer(); n++ {
		releases[n].Halt = releases[n].Halt.Redacted()
		if c := releases[n].Commit; c != nil {
			releases[n].Commit = &commit.Commit{ID: c.ID, Changed: c.Changed}
		}
	}
	return sendResult(out, releases, err)
}

func (s server) postRelease(out *reply, in *request) error {
	var preview name.Instance
	if local := in.query.Get("preview"); local != "" {
		var err error
		if preview, err = in.app.Instance(local); err != nil {
			return err
		}
	}
	if in.caller.Previews && (preview == "" || !s.control.Lookup.MayBePreview(preview)) {
		return errPreviewsOnly
	}
	source, err := in.commit()
	if err != nil {
		return err
	}
	shipped, err := s.control.Deploy.Ship(in.Context(), types.Shipment{
		App: in.app, Preview: preview, Channel: in.channel, Bundle: in.Body, Swap: manifest.Swap(in.query.Get("swap")), Commit: source,
		Digest: func() string {
			// Read on to the trailer. An error does not matter: the bundle has been read whole.
			_, _ = io.CopyN(io.Discard, in.Body, maxPadding)
			return in.Trailer.Get(types.DigestTrailer)
		},
		Output: func(texts []string) {
			lines := make([]types.ShipLine, len(texts))
			for n := range texts {
				lines[n].Output = &texts[n]
			}
			_ = sendLines(out, lines) // If the caller has gone, the context ends the build.
		},
	})
	if err != nil {
		return err
	}
	in.instance = cmp.Or(preview, in.instance)
	s.record(in, auth.ActShip, shipped.Release, "shipped %s", shipped.Release)
	return sendLines(out, []types.ShipLine{{Release: &shipped}})
}

// commit reads the query parameters that say where a bundle comes from. It returns nil if they name no commit.
func (r *request) commit() (*commit.Commit, error) {
	if !r.query.Has("commit") {
		return nil, nil
	}
	changed, err := r.flag("changed")
	c := commit.Commit{ID: r.query.Get("commit"), Message: r.query.Get("message"), Author: r.query.Get("author"), Branch: r.query.Get("branch"), Changed: changed}
	return new(c.Clean()), cmp.Or(err, c.Check())
}

func (s server) putChannel(out *reply, in *request) error {
	promotion, err := decode[types.Promotion](in, maxBody)
	if err != nil {
		return err
	}
	promoted, err := s.control.Deploy.Promote(in.Context(), in.app, in.channel, promotion)
	if err == nil {
		s.record(in, auth.ActPromote, promoted.Release, "promoted %s on %s", promoted.Release, in.channel)
	}
	return sendResult(out, promoted, err)
}

func (s server) putPreview(out *reply, in *request) error {
	preview, err := decode[types.Preview](in, maxBody)
	if err != nil {
		return err
	}
	// That release's build saw the app's secrets.
	if in.caller.Previews && !s.control.Lookup.IsPreviewRelease(in.app, preview.Release) {
		return errPreviewsOnly
	}
	promoted, err := s.control.Deploy.Preview(in.Context(), in.instance, preview)
	if err == nil {
		s.record(in, auth.ActPreview, promoted.Release, "deployed %s to the preview", promoted.Release)
	}
	return sendResult(out, promoted, err)
}

func (s server) postSeed(out *reply, in *request) error {
	seed, err := s.control.Deploy.AddSeed(in.Context(), in.instance, in.Body)
	if err == nil {
		s.record(in, auth.ActSeed, 0, "uploaded a seed")
	}
	return sendResult(out, seed, err)
}

func (s server) listChannels(out *reply, in *request) error {
	channels, err := s.control.Deploy.Channels(in.Context(), in.app)
	return sendResult(out, channels, err)
}

func (s server) deleteChannel(out *reply, in *request) error {
	removed, err := s.control.Deploy.RemoveChannel(in.Context(), in.app, in.channel)
	if err == nil {
		s.record(in, auth.ActRemove, 0, "removed channel %s", in.channel)
	}
	return sendResult(out, removed, err)
}

func (s server) postRehearsal(out *reply, in *request) error {
	rehearsal, err := decode[types.Rehearsal](in, maxBody)
	if err != nil {
		return err
	}
	quiesce.Interruptible(in.Context()) // A rehearsal may take hours and changes nothing, so an upgrade need not wait for it.
	return s.control.Deploy.Rehearse(in.Context(), in.app, in.channel, rehearsal.Release, func(r types.Rehearsed) error {
		return sendLines(out, []types.Rehearsed{r})
	})
}

func (s server) postRollback(out *reply, in *request) error {
	rollback, err := decode[types.Rollback](in, maxBody)
	if err != nil {
		return err
	}
	promoted, err := s.control.Deploy.Rollback(in.Context(), in.app, in.channel, rollback)
	if err == nil {
		s.record(in, auth.ActRollback, promoted.Release, "rolled %s back to %s", in.channel, promoted.Release)
	}
	return sendResult(out, promoted, err)
}

func (s server) postInstanceRollback(out *reply, in *request) error {
	rollback, err := decode[types.Rollback](in, maxBody)
	if err != nil {
		return err
	}
	// That release's build saw the app's secrets.
	if in.caller.Previews && rollback.Release != 0 && !s.control.Lookup.IsPreviewRelease(in.app, rollback.Release) {
		return errPreviewsOnly
	}
	promoted, err := s.control.Deploy.RollBackInstance(in.Context(), in.instance, rollback)
	if err == nil {
		s.record(in, auth.ActRollback, promoted.Release, "rolled it back to %s", promoted.Release)
	}
	return sendResult(out, promoted, err)
}

func (s server) postRetry(out *reply, in *request) error {
	promoted, err := s.control.Deploy.Retry(in.Context(), in.instance)
	if err == nil {
		s.record(in, auth.ActRetry, promoted.Release, "let it try %s again", promoted.Release)
	}
	return sendResult(out, promoted, err)
}

func (s server) getProgress(out *reply, in *request) (err error) {
	scope := supervisor.Scope{App: in.app, Channel: in.channel, Previews: in.caller.Previews}
	if scope.Instance, err = in.filter(); err != nil {
		return err
	}
	if scope.Since, err = time.Parse(time.RFC3339Nano, in.query.Get("since")); err != nil {
		return fault.Invalid.Errorf("since must be the RFC 3339 time that the change returned")
	}
	return sendResult(out, s.control.Status.Progress(in.Context(), scope), nil)
}
