package api

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
)

func (s server) getAutosleep(out *reply, _ *request) error {
	return sendResult(out, s.control.Instances.Autosleep(), nil)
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
	if err = s.control.Instances.SetAutosleep(in.Context(), setting); err == nil {
		s.record(in, auth.ActAutosleep, 0, "set autosleep to sleep: %t, wake: %t", setting.Sleep, setting.Wake)
	}
	return sendResult(out, setting, err)
}

func (s server) getEvents(out *reply, in *request) (err error) {
	var q journal.Query
	if q.Instance, err = in.filter(); err != nil {
		return err
	}
	if q.Last, q.Follow, err = in.window(); err != nil {
		return err
	}
	if q.Instance != "" && !in.caller.Covers(q.Instance.App(), s.control.Lookup.MayBePreview(q.Instance)) {
		return fault.Forbidden.Errorf("%s does not cover %s", in.caller.Name, q.Instance)
	}
	out.follow(in, q.Follow)
	return s.control.Status.Events(in.Context(), q, func(events []journal.Event) error {
		events = slices.DeleteFunc(events, func(e journal.Event) bool { return !s.control.Auth.Sees(in.caller, e) })
		for n := 0; n < len(events) && in.isViewer(); n++ {
			events[n] = types.RedactEvent(events[n])
		}
		return sendLines(out, events)
	})
}

func (s server) getLogs(out *reply, in *request) error {
	last, follow, err := in.window()
	if err != nil {
		return err
	}
	var since time.Time
	if in.query.Has("since") {
		if since, err = time.Parse(time.RFC3339Nano, in.query.Get("since")); err != nil {
			return fault.Invalid.Errorf("since must be an RFC 3339 time, such as 2030-01-31T18:00:00Z")
		}
	}
	out.follow(in, follow)
	return s.control.Status.Logs(in.Context(), in.instance, last, follow, func(lines []logs.Line) error {
		return sendLines(out, slices.DeleteFunc(lines, func(line logs.Line) bool { return line.At.Before(since) }))
	})
}

func (s server) getEnv(out *reply, in *request) error {
	reveal, err := in.flag("reveal")
	if err != nil {
		return err
	}
	variables, err := s.control.Secrets.Env(in.instance, reveal)
	return sendResult(out, variables, err)
}

func (s server) patchEnv(out *reply, in *request) error {
	change, err := decode[types.EnvChange](in, maxBody)
	if err != nil {
		return err
	}
	changed, err := s.control.Secrets.ChangeEnv(in.Context(), in.instance, change)
	if changed.Changed && err == nil {
		s.record(in, auth.ActEnv, 0, "%s", describeEnvChange(in.instance, change, len(changed.Skipped)))
	}
	return sendResult(out, changed, err)
}

// describeEnvChange gives only the number of secrets, because viewers may not see even their names.
func describeEnvChange(scope name.Instance, change types.EnvChange, skipped int) string {
	verb, whose := "changed ", ""
	if change.Stage {
		verb = "staged "
	}
	if scope == scope.App().Previews() {
		whose = " of the previews"
	}
	return verb + human.Count(len(change.Set)+len(change.Unset)-skipped, "secret", "secrets") + whose
}

// shown returns a status as the caller may see it.
func (r *request) shown(status types.Status) types.Status {
	if r.isViewer() {
		return status.Redacted()
	}
	return status
}

func (s server) listInstances(out *reply, in *request) error {
	statuses, err := s.control.Status.List(in.Context(), in.app)
	if err != nil {
		return err
	}
	sendArray(out, func(yield func(types.Status) bool) {
		for status := range statuses {
			if in.caller.Covers(status.App, status.Preview) && !yield(in.shown(status)) {
				return
			}
		}
	})
	return nil
}

func (s server) importInstances(out *reply, in *request) error {
	claim := &importClaim{room: s.imports}
	defer claim.free()
	// Setting a deadline fails only for a call from this process or on a closed connection. Neither needs one.
	connection := http.NewResponseController(out.w)
	_ = connection.SetReadDeadline(time.Now().Add(importTimeout))
	list, err := decodeImport(in, claim)
	if err != nil {
		return err
	}
	_ = connection.SetReadDeadline(time.Time{})
	imported, err := s.control.Instances.Import(in.Context(), in.app, list)
	if imported.Added > 0 && err == nil {
		s.record(in, auth.ActInstance, 0, "imported %s", human.Count(imported.Added, "instance", "instances"))
	}
	return sendResult(out, imported, err)
}

func (s server) getInstance(out *reply, in *request) error {
	status, err := s.control.Status.Status(in.Context(), in.instance)
	return sendResult(out, s.withCertificates(in, in.shown(status)), err)
}

func (s server) getWhy(out *reply, in *request) error {
	why, err := s.control.Status.Why(in.Context(), in.instance, in.isViewer())
	return sendResult(out, why, err)
}

func (s server) getTimers(out *reply, in *request) error {
	timers, err := s.control.Status.Timers(in.Context(), in.instance)
	if in.isViewer() {
		timers = timers.Redacted()
	}
	return sendResult(out, timers, err)
}

func (s server) runSchedule(out *reply, in *request) error {
	run, err := s.control.Instances.RunSchedule(in.instance, in.PathValue("schedule"))
	if err == nil {
		s.record(in, auth.ActSchedule, 0, "ran schedule %s", run.Name)
	}
	return sendResult(out, run, err)
}

// saveMode reads from a request's method and headers whether it may make its instance, change it, or both.
func (r *request) saveMode() (types.SaveMode, error) {
	switch condition := r.Header.Values("If-None-Match"); {
	case len(condition) == 0 && r.Method == http.MethodPut:
		return types.CreateOrChange, nil
	case len(condition) == 0:
		return types.ChangeOnly, nil
	case r.Method == http.MethodPut && slices.Equal(condition, []string{"*"}):
		return types.CreateOnly, nil
	}
	return 0, fault.Invalid.Errorf("instances have no entity tags: the only condition is `If-None-Match: *`, on a PUT")
}

func (s server) saveInstance(out *reply, in *request) error {
	mode, err := in.saveMode()
	if err != nil {
		return err
	}
	change, err := decode[types.InstanceChange](in, maxBody)
	if err != nil {
		return err
	}
	saved, err := s.control.Instances.SaveInstance(in.Context(), in.instance, change, mode)
	switch {
	case err != nil:
		return err
	case saved.Created:
		s.record(in, auth.ActInstance, 0, "made the instance")
		send(out, http.StatusCreated, saved)
		return nil
	case saved.Changed:
		s.record(in, auth.ActInstance, 0, "changed the instance")
	}
	return sendResult(out, saved, nil)
}

func (s server) postCommand(command types.Command) handler {
	return func(out *reply, in *request) error {
		if err := s.recordAhead(in, auth.Action(command), "told it to %s", command); err != nil {
			return err
		}
		if command == types.Wake { // A wake may take minutes and is safe to repeat, so an upgrade need not wait for it.
			quiesce.Interruptible(in.Context())
		}
		status, err := s.control.Instances.Do(in.Context(), in.instance, command)
		if errors.Is(err, quiesce.ErrHandedOver) {
			quiesce.Repeat(in.Context())
			return nil
		}
		return sendResult(out, status, err)
	}
}

func (s server) deleteInstance(out *reply, in *request) error {
	deleteData, err := in.flag("delete_data")
	if err != nil {
		return err
	}
	// A preview's data is always deleted. Any data kept under its name belonged to
	// a tenant, which this token may not touch.
	deleteData = deleteData && !in.caller.Previews
	removed, err := s.control.Instances.RemoveInstance(in.Context(), in.instance, deleteData)
	if err == nil {
		s.record(in, auth.ActRemove, 0, "removed the instance%s", withData(deleteData))
	}
	return sendResult(out, removed, err)
}

func (s server) deleteApp(out *reply, in *request) error {
	deleteData, err := in.flag("delete_data")
	if err != nil {
		return err
	}
	removed, err := s.control.Instances.RemoveApp(in.Context(), in.app, deleteData)
	if err == nil {
		s.record(in, auth.ActRemove, 0, "removed the app%s", withData(deleteData))
	}
	return sendResult(out, removed, err)
}

func withData(deleted bool) string {
	if deleted {
		return " and its data"
	}
	return ""
}
