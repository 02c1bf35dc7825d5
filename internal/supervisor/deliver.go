package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/gate"
	"github.com/torpor-host/torpor/internal/human"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/proxy"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/timers"
)

// maxTick is how long a tick or a job may run.
const maxTick = 30 * time.Minute

var errTickTooLong = fmt.Errorf("it ran for more than %s", human.Duration(maxTick))

// Awake implements [timers.Target].
func (s *Supervisor) Awake(id name.ID) bool {
	i := s.lookup(id)
	return i != nil && i.observe().State.Launch.Stage == lifecycle.Serving
}

// VisitorsWait implements [timers.Target].
func (s *Supervisor) VisitorsWait() bool { return s.cfg.Lobby.Visits() > 0 }

// Rearmed implements [timers.Target].
func (s *Supervisor) Rearmed(id name.ID) {
	if i := s.lookup(id); i != nil {
		i.look()
	}
}

// Deliver implements [timers.Target]. It is this path into the gate, and no
// header, that denies a tick idle credit.
func (s *Supervisor) Deliver(tick timers.Tick) timers.Result {
	r, ok := s.cfg.Catalog.Resolve(tick.Instance)
	if !ok || r.ID != tick.ID {
		return unreached("the instance has been removed")
	}
	if r.Stopped {
		return unreached("the instance is stopped")
	}
	if tick.Kind == journal.Once && r.Release.Manifest.Listen == manifest.ListenNone {
		return timers.Result{Outcome: journal.Refused, Detail: "the app no longer takes requests"}
	}
	i := s.pin(r)
	defer i.unpin()
	if job := s.claimAdoptedJob(tick); job != nil {
		return i.finishJob(job)
	}
	// The start's own time limit bounds this wait.
	pass, err := i.gate.Wait(context.Background(), gate.Want{Cause: string(lifecycle.ByTimer), Detail: tick.What()})
	if err != nil {
		return unreached("the instance did not wake: " + err.Error())
	}
	leave := sync.OnceFunc(pass.Leave)
	defer leave()
	r = i.serving()
	declared := r.Release.Manifest.Schedule(tick.Name)
	switch {
	case tick.Kind == journal.Alarm || tick.Kind == journal.Warm:
		return timers.Result{Outcome: journal.Done}
	case !tick.Sending():
		return timers.Result{}
	case tick.Kind == journal.Once:
		return s.post(r, pass, tick, tick.Path)
	case declared == nil:
		return unreached(r.Release.Number.String() + " does not have this schedule")
	case declared.Path != "":
		defer i.stayFor(declared)
		return s.post(r, pass, tick, declared.Path)
	}
	job := i.beginJob(tick, declared.Command)
	if leave(); job == nil {
		return unreached("a swap, or an earlier run, was under way")
	}
	return i.finishJob(job)
}

func unreached(why string) timers.Result {
	return timers.Result{Outcome: journal.Unreached, Detail: why}
}

// serving returns the instance with the release that its server runs.
func (i *instance) serving() catalog.Resolved {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.launch != nil {
		return i.launch.resolved
	}
	return i.resolved
}

func (i *instance) stayFor(declared *manifest.Schedule) {
	if declared != nil && declared.Stay > 0 {
		i.send(lifecycle.Stay{Schedule: declared.Name, Until: time.Now().Add(declared.Stay.Std())})
	}
}

// post sends a tick, and waits for the end of the response.
func (s *Supervisor) post(r catalog.Resolved, pass *gate.Pass[*proxy.Upstream], tick timers.Tick, path string) timers.Result {
	ctx, cancel := context.WithTimeoutCause(context.Background(), maxTick, errTickTooLong)
	defer cancel()
	result := timers.Result{Outcome: journal.Failed, Release: r.Release.Number}
	pass.Sent()
	resp, err := s.call(ctx, r, pass.Target(), http.MethodPost, path, http.Header{
		"Torpor-Schedule":      {tick.Name},
		"Torpor-Schedule-Kind": {string(tick.Kind)},
		"Torpor-Schedule-At":   {strconv.FormatInt(tick.At.Unix(), 10)},
	})
	if errors.Is(err, proxy.ErrUnreachable) || errors.Is(err, proxy.ErrOverloaded) {
		return unreached(err.Error())
	} else if err != nil {
		result.Detail = fmt.Sprintf("POST %s got no answer: %v", path, cmp.Or(context.Cause(ctx), err))
		return result
	}
	_, _ = io.Copy(io.Discard, resp.Body) // The status has decided; the work may go on until the body ends.
	_ = resp.Body.Close()
	result.Status, result.Detail = &resp.StatusCode, fmt.Sprintf("POST %s answered %d", path, resp.StatusCode)
	if resp.StatusCode < 300 {
		result.Outcome = journal.Done
	} else if resp.StatusCode < 500 {
		result.Outcome = journal.Refused
	}
	return result
}

// call makes a request of the node's own, with the instance's token.
func (s *Supervisor) call(ctx context.Context, r catalog.Resolved, to *proxy.Upstream, method, path string, header http.Header) (*http.Response, error) {
	req, err := proxy.NewRequest(ctx, method, s.cfg.Site.Scheme(), s.cfg.Site.Authority(r), path)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Authorization", "Bearer "+s.cfg.Keys.Token(r.Name, r.ID))
	return to.RoundTrip(req)
}

func (i *instance) beginJob(tick timers.Tick, command manifest.Command) *side {
	label := runner.Label{Role: lifecycle.RoleJob, Name: tick.Name, Occurrence: tick.At.Unix()}
	job, _ := i.beginTask(label, func(spec *runner.Spec, _ *manifest.Manifest) {
		spec.Command, spec.KeepExit = command, true
		spec.Env = append(spec.Env, "TORPOR_SCHEDULE="+tick.Name, "TORPOR_SCHEDULE_AT="+strconv.FormatInt(tick.At.Unix(), 10))
	})
	return job
}

func (i *instance) finishJob(job *side) timers.Result {
	<-job.done
	i.stayFor(job.manifest().Schedule(job.label.Name))

	result := timers.Result{
		Outcome: journal.Failed, Detail: "the job " + job.exit.String(),
		Release: job.label.Version.Release, Began: job.label.StartedAt,
	}
	if job.exit.Known && job.exit.Signal == "" {
		result.Status = &job.exit.Status
	}
	switch {
	case job.err != nil:
		result.Detail = "the job could not start: " + job.err.Error()
	case job.overran:
		result.Detail = "the job was stopped, as " + errTickTooLong.Error()
	case job.interrupted: // Whatever its status, it had not finished, and that is not its fault.
		result.Outcome, result.Detail = journal.Unreached, "the job was cut short by a swap or a stop"
	case job.exit.OK():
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

// claimAdoptedJob returns the job that an earlier node began for a tick, if there is one.
func (s *Supervisor) claimAdoptedJob(tick timers.Tick) *side {
	job, _ := s.adoptedJobs.LoadAndDelete(jobKey{instance: tick.ID, schedule: tick.Name, occurrence: tick.At.Unix()})
	claimed, _ := job.(*side)
	return claimed
}
