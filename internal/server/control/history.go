package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/uptime"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// wakesKept is how many of an instance's latest wakes a history covers.
	wakesKept = 200
	// wakersListed is how many wakers of each kind a history names.
	wakersListed = 4
)

// History is how an instance has recently slept and woken.
type History struct {
	Day         uptime.Strip `json:"day"`
	MemoryBytes *int64       `json:"memory_bytes"`
	Wakes       []Woken      `json:"wakes"`  // on the instance's present node, oldest first
	Wakers      []Waker      `json:"wakers"` // the causes of its wakes and thaws, the most frequent first
}

// Woken is one wake.
type Woken struct {
	At     time.Time       `json:"at"`
	TookMS float64         `json:"took_ms"`
	Cause  lifecycle.Cause `json:"cause"`
}

// WakerKind is a way to group wakes. A wake by a request counts twice: under
// its path, and under its user agent.
type WakerKind string

// The kinds.
const (
	ByPath  WakerKind = "path"
	ByAgent WakerKind = "agent"
	ByTimer WakerKind = "timer"
	ByOther WakerKind = "other"
)

// Waker is something that has woken an instance.
type Waker struct {
	Kind  WakerKind `json:"kind"`
	What  string    `json:"what"`
	Wakes int       `json:"wakes"`
	// Ignore is a rule for sleep.ignore that would stop these wakes. It is null if
	// no rule would, or if the manifest has one already.
	Ignore *string `json:"ignore"`
}

// History returns an instance's last day and latest wakes. With redact it leaves out what viewers may not see.
func (c *Control) History(ctx context.Context, n name.Instance, redact bool) (History, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return History{}, err
	}
	h := History{Day: c.strips(ctx, []name.Instance{n}, nil)[n], Wakes: []Woken{}}
	if bytes, measured := c.cfg.Meter.InUse()[n]; measured {
		h.MemoryBytes = &bytes
	}
	wakes, err := c.lastOfKind(ctx, r.Instance, lifecycle.Woke)
	for _, e := range wakes {
		if e.TookMS != nil {
			h.Wakes = append(h.Wakes, Woken{At: e.At, TookMS: *e.TookMS, Cause: e.Cause})
		}
	}
	thaws, failure := c.lastOfKind(ctx, r.Instance, lifecycle.Thawed)
	thaws = slices.DeleteFunc(thaws, func(e journal.Event) bool { return e.Cause != lifecycle.ByRequest && e.Cause != lifecycle.ByTimer })
	both := slices.SortedFunc(slices.Values(slices.Concat(wakes, thaws)), func(a, b journal.Event) int { return b.At.Compare(a.At) })
	counts := make(wakers)
	for _, e := range both[:min(len(both), wakesKept)] {
		counts.add(e, r.Release.Manifest.Sleep, redact)
	}
	h.Wakers = counts.commonest()
	return h, cmp.Or(err, failure)
}

func (c *Control) lastOfKind(ctx context.Context, i *catalog.Instance, kind lifecycle.Kind) ([]journal.Event, error) {
	events, err := collectEvents(ctx, c.cfg.Journal.Events, journal.Query{Instance: i.Name, Kind: kind, Last: wakesKept})
	return slices.DeleteFunc(events, func(e journal.Event) bool { return !i.Existed(e.At) }), err
}

// wakers counts wakes. A key is a Waker with only its Kind and What set.
type wakers map[Waker]Waker

func (all wakers) add(e journal.Event, sleep manifest.Sleep, redact bool) {
	switch {
	case e.Cause == lifecycle.ByRequest && !redact && strings.Contains(e.Detail, " /"):
		_, path, _ := strings.Cut(e.Detail, " ")
		all.count(ByPath, path, sleep.RuleForPath(path))
		agent := manifest.AgentName(e.Agent)
		all.count(ByAgent, cmp.Or(agent, describeNameless(e.Agent)), sleep.RuleForAgent(agent))
	case e.Cause == lifecycle.ByTimer && !redact:
		all.count(ByTimer, e.Detail, "")
	case redact:
		all.count(ByOther, RedactEvent(e).Reason().String(), "")
	default:
		all.count(ByOther, e.Reason().String(), "")
	}
}

func describeNameless(agent string) string {
	if agent == "" {
		return "none given"
	}
	return "browsers"
}

func (all wakers) count(kind WakerKind, what, rule string) {
	key := Waker{Kind: kind, What: what}
	all[key] = Waker{Kind: kind, What: what, Wakes: all[key].Wakes + 1, Ignore: orNull(rule)}
}

func (all wakers) commonest() []Waker {
	sorted := slices.SortedFunc(maps.Values(all), func(a, b Waker) int {
		return cmp.Or(cmp.Compare(b.Wakes, a.Wakes), cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.What, b.What))
	})
	listed, kept := make(map[WakerKind]int), []Waker{}
	for _, w := range sorted {
		listed[w.Kind]++
		if listed[w.Kind] <= wakersListed {
			kept = append(kept, w)
		}
	}
	return kept
}
