package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Awake implements [timers.Target].
func (s *Supervisor) Awake(id name.ID) bool {
	i := s.lookup(id)
	if i == nil {
		return false
	}
	stage := i.observe().State.Launch.Stage
	return stage == lifecycle.Serving || stage == lifecycle.Napping
}

// VisitorsWait implements [timers.Target].
func (s *Supervisor) VisitorsWait() bool { return s.cfg.WaitQueue.Visits() > 0 }

// Rearmed implements [timers.Target].
func (s *Supervisor) Rearmed(id name.ID) {
	if i := s.lookup(id); i != nil {
		i.look()
	}
}

// Deliver implements [timers.Target]. It wakes the instance and then posts the tick or runs the job.
//
// A tick does not renew the idle window, because it enters the gate here and not as a
// visit. No header decides that, so a visitor cannot pose as a tick.
func (s *Supervisor) Deliver(tick timers.Tick) timers.Result {
	r, ok := s.cfg.Catalog.Resolve(tick.Instance)
	if !ok || r.ID != tick.ID {
		return unreached("the instance has been removed")
	}
	if r.Stopped {
		return unreached("the instance is stopped")
	}
	if tick.Kind == journal.Once && !r.Release.Manifest.Serves() {
		return timers.Result{Outcome: journal.Refused, Detail: "the app no longer takes requests"}
	}
	i := s.pin(r)
	defer i.unpin()
	if job := s.claimAdoptedJob(tick); job != nil {
		return i.finishJob(job)
	}
	// The start's own timeout bounds this wait.
	pass, err := i.admit(context.Background(), r, gate.Want{Cause: string(lifecycle.ByTimer), Detail: tick.What()})
	if err != nil {
		return unreached("the instance did not wake: " + err.Error())
	}
	leave := sync.OnceFunc(pass.Leave)
	defer leave()
	target := i.serverBehind(pass.Target())
	if target == nil {
		return unreached("the server went away")
	}
	post := func(path string) timers.Result {
		pass.Sent()
		return target.server.Post(tick, path)
	}
	r = target.spec.Resolved
	declared := r.Release.Manifest.Schedule(tick.Name)
	switch {
	case tick.Kind == journal.Alarm || tick.Kind == journal.Warm:
		return timers.Result{Outcome: journal.Done}
	case !tick.Sending():
		return timers.Result{}
	case tick.Kind == journal.Once:
		return post(tick.Path)
	case declared == nil:
		return unreached(r.Release.Number.String() + " does not have this schedule")
	case declared.Path != "":
		defer i.stayFor(declared)
		return post(declared.Path)
	}
	job, _ := i.beginTask(LaunchSpec{Label: runner.Label{Role: lifecycle.RoleJob, Name: tick.Name, Occurrence: tick.At.Unix()}})
	leave()
	if job == nil {
		return unreached("a swap, or an earlier run, was under way")
	}
	return i.finishJob(job)
}

func unreached(why string) timers.Result {
	return timers.Result{Outcome: journal.Unreached, Detail: why}
}

// serverBehind returns the server launch that upstream connects to, or nil if that launch is gone.
func (i *instance) serverBehind(upstream *proxy.Upstream) *launchEntry {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, l := range i.launches {
		if l.server != nil && l.server.Upstream() == upstream {
			return l
		}
	}
	return nil
}

func (i *instance) stayFor(declared *manifest.Schedule) {
	if declared != nil && declared.Stay > 0 {
		i.send(lifecycle.Stay{Schedule: declared.Name, Until: time.Now().Add(declared.Stay.Std())})
	}
}

func (i *instance) finishJob(job *launchEntry) timers.Result {
	end := job.aux.Wait(context.Background())
	label := job.spec.Label
	i.stayFor(job.spec.Resolved.Release.Manifest.Schedule(label.Name))

	result := timers.Result{Outcome: journal.Failed, Detail: "the job " + end.Exit.String(), Release: label.Version.Release, Began: label.StartedAt}
	if end.Exit.Known && end.Exit.Signal == "" {
		result.Status = &end.Exit.Status
	}
	switch {
	case end.Interrupted: // The job had not finished, whatever its exit status, and is not at fault.
		result.Outcome, result.Detail = journal.Unreached, "the job was cut short by a swap or a stop"
	case end.Err != nil:
		result.Detail = "the job could not start: " + end.Err.Error()
	case end.Overran:
		result.Detail = "the job was stopped, as " + timers.ErrOverran.Error()
	case end.NotDurable != nil:
		result.Outcome, result.Detail = journal.Unreached, "the job succeeded, but "+end.NotDurable.Error()
	case end.Exit.OK():
		result.Outcome = journal.Done
	}
	return result
}

// jobKey identifies a job across a restart of the node.
type jobKey struct {
	instance   name.ID
	schedule   string
	occurrence int64
}

// claimAdoptedJob returns the job that the previous node process started for a tick, or nil.
func (s *Supervisor) claimAdoptedJob(tick timers.Tick) *launchEntry {
	job, _ := s.adoptedJobs.LoadAndDelete(jobKey{instance: tick.ID, schedule: tick.Name, occurrence: tick.At.Unix()})
	claimed, _ := job.(*launchEntry)
	return claimed
}
