package console

import (
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// controls is a subject's buttons, and the outcome of the last one that was pressed.
type controls struct {
	Subject subject
	Turn    int64
	Buttons []button
	Doing   string // while an action is pending
	Failure string
	Allowed bool
}

type button struct {
	Verb                     verb
	Label, Address, Question string
	Waits                    bool // the button is disabled until the pending action ends
}

// offer is a button before it has been given its text.
type offer struct {
	verb    verb
	release name.Release
}

func (v *visit) controls(s subject, offers ...offer) controls {
	last := v.actions.of(s)
	c := controls{Subject: s, Turn: last.turn, Allowed: v.MayAct()}
	if last.isPending() {
		c.Doing = wordings[last.verb].doing
	} else if last.failure != nil && last.by == v.Caller.Name && time.Since(last.ended) < failureShown {
		c.Failure = last.failure.Error()
	}
	for _, o := range offers {
		w, fill := wordings[o.verb], strings.NewReplacer("SUBJECT", s.String(), "RELEASE", o.release.String())
		address := order{subject: s, verb: o.verb, release: o.release, turn: last.turn}.address()
		c.Buttons = append(c.Buttons, button{
			Verb: o.verb, Label: fill.Replace(w.label), Address: address, Question: fill.Replace(w.question),
			Waits: last.isPending() && !o.verb.overrules(last.verb),
		})
	}
	return c
}

// offersFor returns the actions that suit an instance's phase, the likeliest first.
func offersFor(s types.Status) (all []offer) {
	add := func(commands ...types.Command) {
		for _, command := range commands {
			all = append(all, offer{verb: verb(command)})
		}
	}
	switch s.Phase {
	case types.PhaseUnknown:
		return nil
	case lifecycle.PhaseStopped:
		add(types.Start)
	case lifecycle.PhaseAsleep, lifecycle.PhaseParked:
		add(types.Wake, types.Stop)
	case lifecycle.PhaseWaking, lifecycle.PhaseStopping, lifecycle.PhaseDown:
		add(types.Stop)
	default:
		add(types.Sleep, types.Restart, types.Stop)
	}
	if s.Pinned != nil && s.Pinned.Release < s.Installed {
		all = append(all, offer{verb: retry, release: s.Installed})
	} else if s.Halt != nil {
		all = append(all, offer{verb: retry, release: s.Halt.Release})
	}
	if s.Down != nil && s.Good != 0 {
		all = append(all, offer{verb: pin, release: s.Good})
	}
	return all
}

// Controls returns all of an instance's buttons.
func (v *visit) Controls(s types.Status) controls {
	return v.controls(subject{Instance: s.Instance}, offersFor(s)...)
}

// RowControls returns the one button that an instance has in a list: the
// likeliest, unless that asks a question.
func (v *visit) RowControls(s types.Status) controls {
	offers := offersFor(s)
	if len(offers) == 0 || wordings[offers[0].verb].question != "" || !v.MayAct() {
		return v.controls(subject{Instance: s.Instance})
	}
	return v.controls(subject{Instance: s.Instance}, offers[0])
}
