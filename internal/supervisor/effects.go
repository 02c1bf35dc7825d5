package supervisor

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/lifecycle"
)

// begin carries out an effect, or sets it going if it is slow. It returns the
// outcome if that is known at once. The caller holds i.mu.
func (i *instance) begin(effect lifecycle.Effect) lifecycle.Event {
	switch e := effect.(type) {
	case lifecycle.Start:
		i.launch = i.newLaunch(e.Launch, i.resolved)
		i.launch.probes <- lifecycle.Probe{Launch: e.Launch.ID, FirstRun: e.FirstRun}
		i.sup.launches.Go(i.launch.spawnAndRun)
	case lifecycle.Probe:
		i.launch.probes <- e // The core asks again only after an answer.
	case lifecycle.Stop:
		i.launch.stop()
	case lifecycle.StartSide:
		i.startSide(e.Side)
	case lifecycle.StopSide:
		i.sides[e.ID].stop()
	case lifecycle.Prove:
		i.launch.beginProof(e.Attempt)
	case lifecycle.Release:
		i.launch.beginRelease()
	case lifecycle.SetAlarm:
		if i.state.Config.Halt != lifecycle.ByRemoval {
			i.sup.cfg.Timers.SetAlarm(i.resolved.Instance, e.Alarm)
		}
	case lifecycle.OpenGate:
		i.gate.Open(i.launch.upstream)
	case lifecycle.HoldGate:
		i.gate.Hold()
	case lifecycle.HoldGateIfIdle:
		if i.gate.HoldIfIdle(e.LastVisit) {
			return lifecycle.Idled{}
		}
		return lifecycle.Look{}
	case lifecycle.RefuseAtGate:
		i.gate.Refuse(&e.Refusal)
	case lifecycle.EndStreams:
		i.gate.EndStreams()
	case lifecycle.Record:
		return i.record(e)
	case lifecycle.Answer:
		for _, listener := range i.listeners[e.Order] {
			listener <- e.Err
		}
		delete(i.listeners, e.Order)
	default:
		panic(fmt.Sprintf("supervisor: unknown effect %T", effect))
	}
	return nil
}

func (i *instance) record(r lifecycle.Record) lifecycle.Event {
	entry := journal.Entry{Instance: i.id, Facts: r.Facts}
	for _, news := range r.News {
		event := journal.Event{
			At: time.Now(), Instance: i.name, Kind: news.Kind,
			Cause: news.Cause, Detail: news.Detail, Release: news.Release,
		}
		if news.Took > 0 {
			event.TookMS = new(float64(news.Took.Microseconds()) / 1000)
		}
		entry.Events = append(entry.Events, event)
	}
	i.sup.verdicts.note(i.resolved, r.Facts)
	if r.Write != 0 {
		entry.Done = func(err error) { i.send(lifecycle.Recorded{Write: r.Write, Err: err}) }
	}
	// The journal reports its own trouble. Only a write that is awaited matters here.
	if err := i.sup.cfg.Journal.Append(entry); err != nil && r.Write != 0 {
		return lifecycle.Recorded{Write: r.Write, Err: err}
	}
	return nil
}
