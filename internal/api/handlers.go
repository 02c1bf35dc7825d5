package api

import (
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/control"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/supervisor"
)

// The limits on request bodies, other than a bundle.
const (
	maxBody   = 8 << 20
	maxImport = 512 << 20
)

// ShipLine is a line of the stream that answers a bundle: first what the build
// prints, then the release.
type ShipLine struct {
	Output  *string          `json:"output,omitzero"`
	Release *control.Release `json:"release,omitzero"`
}

func (s server) getAutosleep(out *reply, _ *request) error {
	return sendResult(out, s.control.Autosleep(), nil)
}

func (s server) putAutosleep(out *reply, in *request) error {
	type both struct{ Sleep, Wake *bool }
	body, err := decode[both](in, maxBody)
	if err != nil {
		return err
	}
	if body.Sleep == nil || body.Wake == nil {
		return fault.Invalid.Errorf("give both sleep and wake")
	}
	setting := journal.Autosleep{Sleep: *body.Sleep, Wake: *body.Wake}
	return sendResult(out, setting, s.control.SetAutosleep(in.Context(), setting))
}

func (s server) getEvents(out *reply, in *request) (err error) {
	var q journal.Query
	if q.Instance, err = in.filter(); err != nil {
		return err
	}
	if q.Last, q.Follow, err = in.window(); err != nil {
		return err
	}
	return s.control.Events(in.Context(), q, func(events []journal.Event) error { return sendLines(out, events) })
}

func (s server) getLogs(out *reply, in *request) error {
	last, follow, err := in.window()
	if err != nil {
		return err
	}
	return s.control.Logs(in.Context(), in.instance, last, follow, func(lines []logs.Line) error { return sendLines(out, lines) })
}

func (s server) listReleases(out *reply, in *request) error {
	releases, err := s.control.Releases(in.app)
	return sendResult(out, releases, err)
}

func (s server) postRelease(out *reply, in *request) error {
	release, err := s.control.Ship(in.Context(), control.Shipment{
		App: in.app, Channel: in.channel, Bundle: in.Body,
		Output: func(texts []string) {
			lines := make([]ShipLine, len(texts))
			for n := range texts {
				lines[n].Output = &texts[n]
			}
			_ = sendLines(out, lines) // If the caller has gone, the context ends the build.
		},
	})
	if err != nil {
		return err
	}
	return sendLines(out, []ShipLine{{Release: &release}})
}

func (s server) putChannel(out *reply, in *request) error {
	promotion, err := decode[control.Promotion](in, maxBody)
	if err != nil {
		return err
	}
	promoted, err := s.control.Promote(in.Context(), in.app, in.channel, promotion)
	return sendResult(out, promoted, err)
}

func (s server) getProgress(out *reply, in *request) (err error) {
	scope := supervisor.Scope{App: in.app, Channel: in.channel}
	if scope.Instance, err = in.filter(); err != nil {
		return err
	}
	if scope.Since, err = time.Parse(time.RFC3339Nano, in.query.Get("since")); err != nil {
		return fault.Invalid.Errorf("since must be the RFC 3339 time that the change returned")
	}
	return sendResult(out, s.control.Progress(scope), nil)
}

func (s server) getEnv(out *reply, in *request) error {
	reveal, err := in.flag("reveal")
	if err != nil {
		return err
	}
	variables, err := s.control.Env(in.instance, reveal)
	return sendResult(out, variables, err)
}

func (s server) patchEnv(out *reply, in *request) error {
	change, err := decode[control.EnvChange](in, maxBody)
	if err != nil {
		return err
	}
	changed, err := s.control.ChangeEnv(in.Context(), in.instance, change)
	return sendResult(out, changed, err)
}

func (s server) listInstances(out *reply, in *request) error {
	statuses, err := s.control.List(in.app)
	if err == nil {
		sendArray(out, statuses)
	}
	return err
}

func (s server) importInstances(out *reply, in *request) error {
	list, err := decode[control.Import](in, maxImport)
	if err != nil {
		return err
	}
	imported, err := s.control.Import(in.Context(), in.app, list)
	return sendResult(out, imported, err)
}

func (s server) getInstance(out *reply, in *request) error {
	status, err := s.control.Status(in.instance)
	return sendResult(out, status, err)
}

func (s server) getWhy(out *reply, in *request) error {
	why, err := s.control.Why(in.Context(), in.instance)
	return sendResult(out, why, err)
}

func (s server) getTimers(out *reply, in *request) error {
	timers, err := s.control.Timers(in.Context(), in.instance)
	return sendResult(out, timers, err)
}

func (s server) runSchedule(out *reply, in *request) error {
	run, err := s.control.RunSchedule(in.instance, in.PathValue("schedule"))
	return sendResult(out, run, err)
}

func (s server) saveInstance(out *reply, in *request) error {
	change, err := decode[control.InstanceChange](in, maxBody)
	if err != nil {
		return err
	}
	saved, err := s.control.SaveInstance(in.Context(), in.instance, change, in.Method == http.MethodPut)
	if err == nil && saved.Created {
		send(out, http.StatusCreated, saved)
		return nil
	}
	return sendResult(out, saved, err)
}

func (s server) postCommand(out *reply, in *request) error {
	status, err := s.control.Do(in.Context(), in.instance, control.Command(in.PathValue("command")))
	return sendResult(out, status, err)
}

func (s server) deleteInstance(out *reply, in *request) error {
	deleteData, err := in.flag("delete_data")
	if err != nil {
		return err
	}
	removed, err := s.control.RemoveInstance(in.Context(), in.instance, deleteData)
	return sendResult(out, removed, err)
}

func (s server) deleteApp(out *reply, in *request) error {
	deleteData, err := in.flag("delete_data")
	if err != nil {
		return err
	}
	removed, err := s.control.RemoveApp(in.Context(), in.app, deleteData)
	return sendResult(out, removed, err)
}
