package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	actionTimeout = 15 * time.Minute
	progressPoll  = 200 * time.Millisecond
	// failureShown is how long a page shows a failed action. actionMemory is how long an
	// action is remembered, so that its form cannot be sent twice.
	failureShown = time.Minute
	actionMemory = time.Hour
	maxSubjects  = 10_000
)

// verb is something that a button does.
type verb string

// The verbs, besides each [types.Command].
const (
	retry    verb = "retry"    // one instance tries its halted release again
	rollBack verb = "rollback" // a channel goes back to an earlier release
	pin      verb = "pin"      // one instance goes back to its good release
	lift     verb = "lift"     // a channel's halt is lifted, by promoting its release again

	takeSnapshot verb = "snapshot"
	restore      verb = "restore"
)

// isForData reports whether v is sent from the page of snapshots, and not as an [order]'s address.
func (v verb) isForData() bool { return v == takeSnapshot || v == restore }

// wording is how a verb is shown. If there is a question, the page asks it before
// sending the form. SUBJECT and RELEASE in the text are filled in.
type wording struct{ label, doing, question string }

// overrules reports whether v may be sent while another action is pending. Stop and
// rollback may, because they are the ways out of an action that hangs.
func (v verb) overrules(pending verb) bool {
	return v != pending && (v == verb(types.Stop) || v == rollBack || v == pin)
}

var wordings = map[verb]wording{
	verb(types.Wake):    {label: "Wake", doing: "Waking"},
	verb(types.Sleep):   {label: "Sleep", doing: "Going to sleep"},
	verb(types.Start):   {label: "Start", doing: "Starting"},
	verb(types.Restart): {label: "Restart", doing: "Restarting", question: "Restart SUBJECT? What it holds only in memory is lost. No request is dropped."},
	verb(types.Stop):    {label: "Stop", doing: "Stopping", question: "Stop SUBJECT? Visitors are refused and its timers do not run until it is started again."},
	takeSnapshot:        {doing: "Taking a snapshot"},
	restore:             {doing: "Restoring"},
	retry:               {label: "Retry", doing: "Retrying", question: "Let SUBJECT try RELEASE again? It has failed before, and may migrate the data."},
	lift:                {label: "Retry RELEASE", doing: "Retrying", question: "Try RELEASE again on SUBJECT? It has failed before, and may migrate the data."},
	pin: {
		label: "Roll back to RELEASE", doing: "Rolling back",
		question: "Roll only SUBJECT back to RELEASE? It will run on the data as it is now, even if a later release has migrated that.",
	},
	rollBack: {
		label: "Roll back to RELEASE", doing: "Rolling back",
		question: "Roll SUBJECT back to RELEASE? It will run on the data as it is now, even if a later release has migrated that.",
	},
}

// subject is what an action applies to: an instance, or a channel. For a
// channel, Instance is the app's default instance.
type subject struct {
	Instance name.Instance
	Channel  name.Channel
}

func (s subject) String() string {
	if s.Channel == "" {
		return string(s.Instance)
	}
	return string(s.Instance.App()) + " (" + string(s.Channel) + ")"
}

// order is the command that a form sends. It is encoded in the form's address.
type order struct {
	subject
	verb    verb
	release name.Release
	// turn identifies the subject's last action at the time when the form was drawn. The form is
	// refused if there has been another action since, so it works only once.
	turn int64
}

func (o order) address() string {
	query := url.Values{"do": {string(o.verb)}, "instance": {string(o.Instance)}, "turn": {strconv.FormatInt(o.turn, 10)}}
	if o.Channel != "" {
		query.Set("channel", string(o.Channel))
	}
	if o.release != 0 {
		query.Set("release", o.release.String())
	}
	return root + "/act?" + query.Encode()
}

func parseOrder(query url.Values) (o order, err error) {
	var errs [4]error
	o.verb = verb(query.Get("do"))
	o.Instance, errs[0] = name.ParseInstance(query.Get("instance"))
	o.turn, errs[1] = strconv.ParseInt(query.Get("turn"), 10, 64)
	if o.verb == rollBack || o.verb == lift {
		o.Channel, errs[2] = name.ParseChannel(query.Get("channel"))
	}
	if o.verb == rollBack || o.verb == lift || o.verb == pin {
		o.release, errs[3] = name.ParseRelease(query.Get("release"))
	}
	if _, known := wordings[o.verb]; !known || o.verb.isForData() || errors.Join(errs[:]...) != nil {
		return o, errNoSuchForm
	}
	return o, nil
}

// action is the latest order for one subject, and its outcome.
type action struct {
	turn    int64
	verb    verb
	by      string
	ended   time.Time // zero while it is pending
	failure error
}

// actions allows one action at a time for each subject, whichever page or browser asks.
type actions struct {
	mu      sync.Mutex // guards the fields below
	latest  map[subject]action
	changed chan struct{} // closed when an action begins or ends; nil if nobody is waiting
}

// next returns a channel that is closed once an action has begun or ended.
func (a *actions) next() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.changed == nil {
		a.changed = make(chan struct{})
	}
	return a.changed
}

// set stores a subject's action, and tells the open pages. The caller must hold a.mu.
func (a *actions) set(s subject, now action) {
	if a.latest == nil {
		a.latest = make(map[subject]action)
	}
	a.latest[s] = now
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}

func (a *actions) of(s subject) action {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.latest[s]
}

func (a action) isPending() bool { return a.turn != 0 && a.ended.IsZero() }

func (a *actions) begin(o order, by string) (end func(error), _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.latest, func(_ subject, old action) bool { return !old.isPending() && time.Since(old.ended) > actionMemory })
	switch last := a.latest[o.subject]; {
	case last.turn != 0 && last.turn != o.turn:
		return nil, fault.Conflict.Errorf("%s has been told to do something since this page was drawn, so this was not sent", o.subject)
	case last.isPending() && !o.verb.overrules(last.verb):
		return nil, fault.Conflict.Errorf("%s is still busy with what it was last told, so this was not sent", o.subject)
	case len(a.latest) >= maxSubjects:
		return nil, fault.TooMany.Errorf("the console has been used for %d instances within the hour: use the API", maxSubjects)
	}
	begun := action{turn: max(time.Now().UnixMicro(), o.turn+1), verb: o.verb, by: by}
	a.set(o.subject, begun)
	return func(failure error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		begun.ended, begun.failure = time.Now(), failure
		if a.latest[o.subject].turn == begun.turn {
			a.set(o.subject, begun)
		}
	}, nil
}

// act carries out an order, and answers once that has succeeded or failed.
// Pages show the outcome beside the order's subject.
func (c *Console) act(w http.ResponseWriter, r *http.Request) {
	v, err := c.visitOf(r)
	if err != nil {
		showError(w, nil, err)
		return
	}
	o, err := parseOrder(r.URL.Query())
	if err == nil {
		err = v.checkMayOrder(o)
	}
	var end func(error)
	if err == nil {
		end, err = c.actions.begin(o, v.Caller.Name)
	}
	if err != nil {
		showError(w, v, err)
		return
	}
	ctx, cancel := outlastBrowser(r.Context())
	defer cancel()
	end(v.carryOut(ctx, o))
	if o.verb == verb(types.Wake) && errors.Is(context.Cause(ctx), quiesce.ErrHandedOver) {
		quiesce.Repeat(ctx)
		return
	}
	back := instanceLink(o.Instance)
	if o.Channel != "" {
		back = appLink(o.Instance.App())
	}
	http.Redirect(w, r, back, http.StatusSeeOther)
}

// checkMayOrder refuses an order that the API would refuse, so that other
// users' pages never show it as pending.
func (v *visit) checkMayOrder(o order) (err error) {
	switch {
	case !v.MayAct():
		return fault.Forbidden.Errorf("this needs the role %s, and %s has the role %s", token.Deployer, v.Caller.Name, v.Caller.Role)
	case o.Channel != "":
		_, err = v.node.Channels(v.Context(), o.Instance.App())
	default:
		_, err = v.node.Status(v.Context(), o.Instance)
	}
	return err
}

// outlastBrowser returns a context for an action. It ends if the node cancels
// the request, but not if the browser merely leaves the page.
func outlastBrowser(request context.Context) (context.Context, func()) {
	ctx, cancel := quiesce.Outlast(request)
	timer := time.AfterFunc(actionTimeout, func() { cancel(fault.Unavailable.Errorf("this is taking long; it continues in the background")) })
	stop := context.AfterFunc(request, func() {
		if cause := context.Cause(request); !errors.Is(cause, context.Canceled) {
			cancel(cause)
		}
	})
	return ctx, func() { timer.Stop(); stop(); cancel(nil) }
}

func (v *visit) carryOut(ctx context.Context, o order) (err error) {
	var promoted types.Promoted
	app := o.Instance.App()
	switch o.verb {
	case retry:
		promoted, err = v.node.Retry(ctx, o.Instance)
	case pin:
		promoted, err = v.node.RollBackInstance(ctx, o.Instance, types.Rollback{Release: o.release})
	case rollBack:
		promoted, err = v.node.Rollback(ctx, app, o.Channel, types.Rollback{Release: o.release})
	case lift:
		promoted, err = v.node.Promote(ctx, app, o.Channel, types.Promotion{Release: o.release, Retry: true, IfNewest: true})
	default:
		_, err = v.node.Do(ctx, o.Instance, types.Command(o.verb))
		return err
	}
	if err != nil {
		return err
	}
	quiesce.Interruptible(ctx) // The change is made. From here the call only watches, so an upgrade need not wait.
	scope := types.ProgressQuery{App: promoted.App, Channel: promoted.Channel, Since: promoted.At}
	if o.verb == retry || o.verb == pin {
		scope.Instance = o.Instance
	}
	return v.watch(ctx, scope)
}

func (v *visit) watch(ctx context.Context, scope types.ProgressQuery) error {
	for {
		switch p, err := v.node.Progress(ctx, scope); {
		case err != nil:
			return err
		case p.Failure != nil:
			return fault.Failed.Errorf("%s: %s", p.Failure.Instance, p.Failure.Summary())
		case p.Pending == 0 && len(p.Failed) > 0:
			return fault.Failed.Errorf("it failed on %s, such as %s: %s", human.Count(len(p.Failed), "instance", "instances"), p.Failed[0].Instance, p.Failed[0].Summary())
		case p.Pending == 0:
			return nil
		}
		if wait.For(ctx, progressPoll) != nil {
			return context.Cause(ctx)
		}
	}
}
