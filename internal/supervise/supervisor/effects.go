package supervisor

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// begin carries out an effect, or starts it in the background if it is slow. It returns the
// outcome if that is known at once. The caller holds i.mu and the app's lock.
func (i *instance) begin(effect lifecycle.Effect) lifecycle.Event {
	switch e := effect.(type) {
	case lifecycle.Check:
		i.check(e)
	case lifecycle.Undo:
		i.undo(e)
	case lifecycle.Start:
		i.startServer(e)
	case lifecycle.Probe:
		i.launches[e.Launch].server.Probe(e)
	case lifecycle.Stop:
		i.launches[e.Launch].Stop()
	case lifecycle.StartAux:
		i.startAux(e.AuxLaunch)
	case lifecycle.StopAux:
		i.launches[e.ID].Stop()
	case lifecycle.Prove:
		i.launches[e.Launch].server.Prove(e.Attempt)
	case lifecycle.AwaitRuns:
		i.launches[e.Launch].server.AwaitRuns()
	case lifecycle.CancelProof:
		i.launches[e.Launch].server.CancelProof()
	case lifecycle.Measure:
		i.launches[e.Launches[0]].server.Measure(e)
	case lifecycle.SetRest:
		for _, id := range e.Launches {
			i.launches[id].SetRest(e.Rest)
		}
	case lifecycle.SetAlarm:
		if i.state.Config.StopFor != lifecycle.ByRemoval {
			i.sup.cfg.Timers.SetAlarm(i.resolved.Instance, e.Alarm)
		}
	case lifecycle.OpenGate:
		i.show() // Switch the static files first, so that no page refers to assets that are not served yet.
		i.gate.Open(i.launches[e.Launch].server.Upstream())
	case lifecycle.CloseGate:
		i.gate.Close(e.Timeout)
	case lifecycle.ExtendWaits:
		i.gate.Extend()
	case lifecycle.CloseGateIfIdle:
		if i.gate.CloseIfIdle(e.LastVisit) {
			return e.Then
		}
		return lifecycle.Look{}
	case lifecycle.RefuseAtGate:
		i.gate.Refuse(&e.Refusal)
	case lifecycle.EndStreams:
		i.gate.EndStreams(i.launches[e.Launch].server.Upstream())
	case lifecycle.IgnoreRetry:
		i.sup.cfg.Log.Warn("a retry is ignored", "instance", i.name, "because", e.Why)
	case lifecycle.Record:
		return i.record(e)
	case lifecycle.Answer:
		for _, answer := range i.answers[e.Order] {
			answer <- e.Err
		}
		delete(i.answers, e.Order)
	default:
		panic(fmt.Sprintf("supervisor: unknown effect %T", effect))
	}
	return nil
}

func (i *instance) check(e lifecycle.Check) {
	r, _ := i.sup.cfg.Catalog.As(i.resolved, rollout.Version{Release: e.Release})
	i.sup.cfg.Launcher.Check(r, e.CopyAhead, func(err error) {
		i.send(lifecycle.Checked{Release: e.Release, Err: err, InfraError: IsInfraError(err)})
	})
}

// undo restores the snapshot from before a failed or cancelled first run. If that is not possible, it warns
// the user who is watching, because a rollback then succeeds with the data as the newer release left it.
func (i *instance) undo(e lifecycle.Undo) {
	r := i.resolved
	i.sup.cfg.Launcher.Undo(r, e.FirstRunLaunch, func(err error) {
		if err != nil {
			i.app.warn(r, "the data of "+string(r.Name)+" was not restored: "+err.Error())
		}
		i.send(lifecycle.Undone{Err: err})
	})
}

// announceDown records an event if the last step took the instance down. The caller holds the app's lock.
//
// Comparing with the state before the step is not enough, because an instance that has just become live
// has no target and so looks down. The app's atRisk set remembers who was not down.
func (i *instance) announceDown(before lifecycle.State) {
	now := i.state
	marked := now.Facts.Marker != nil && now.Config.StopFor != lifecycle.ByRemoval
	if marked && (!now.IsDown() || now.Facts.FirstRun != nil) {
		i.app.atRisk[i.name] = true
		return
	}
	wentDown := i.app.atRisk[i.name] || before.Facts.FirstRun != nil
	delete(i.app.atRisk, i.name)
	if !marked || !wentDown {
		return
	}
	release := now.Facts.Marker.Release
	_ = i.app.append(journal.Entry{Events: []journal.Event{{ // The journal reports its own errors.
		At: time.Now(), Instance: i.name, Kind: lifecycle.WentDown, Cause: lifecycle.ByFailure, Release: release,
		Detail: fmt.Sprintf("%s may have migrated its data, so no older release may start", release),
	}}})
}

func (i *instance) record(r lifecycle.Record) lifecycle.Event {
	entry := journal.Entry{Instance: i.id, Facts: r.Facts}
	for _, e := range r.Events {
		event := journal.Event{
			At: time.Now(), Instance: i.name, Kind: e.Kind,
			Cause: e.Cause, Detail: e.Detail, Agent: e.Agent, Release: e.Release, Vacant: e.Vacant,
		}
		if e.Took > 0 {
			event.TookMS = new(float64(e.Took.Microseconds()) / 1000)
		}
		entry.Events = append(entry.Events, event)
		i.app.noteWake(e)
	}
	i.app.rollout = r.AppRollout
	if r.Write != 0 {
		entry.Done = func(err error) { i.send(lifecycle.Recorded{Write: r.Write, Err: err}) }
	}
	if mirror := i.sup.cfg.Mirror; mirror != nil {
		entry.Done, i.recorded = mirror.MirrorFacts(i.resolved, i.recorded, r.Facts, entry.Done), r.Facts
	}
	// The journal reports its own errors. The lifecycle hears of one only if it is waiting for this write.
	if err := i.app.append(entry); err != nil && r.Write != 0 {
		return lifecycle.Recorded{Write: r.Write, Err: err}
	}
	return nil
}
