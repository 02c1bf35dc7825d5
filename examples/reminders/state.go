package main

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"
)

const (
	maxItems = 1000 // reminders, and notes
	maxDone  = 1000
)

// state is all that the app keeps.
type state struct {
	Agenda     agenda  `json:"agenda"`
	Credential string  `json:"credential"`
	Done       []event `json:"done"` // the latest, oldest first
}

// agenda is the work to come. It holds no secret, so it can be the handshake's
// snapshot.
type agenda struct {
	Timers            map[string]time.Time `json:"timers"` // the next occurrence of each
	Reminders         []item               `json:"reminders"`
	Notes             []item               `json:"notes"`
	CredentialExpires time.Time            `json:"credential_expires"`
}

// item is a reminder to send, or a note to delete, when it is due.
type item struct {
	ID   string    `json:"id"`
	Text string    `json:"text"`
	Due  time.Time `json:"due"`
}

// event is work that has been done.
type event struct {
	Kind string    `json:"kind"` // timer, reminder, note or credential
	Name string    `json:"name"` // a timer's name or an item's ID
	Due  time.Time `json:"due"`
	At   time.Time `json:"at"`
}

func newState(p periods, now time.Time) state {
	s := state{Agenda: agenda{Timers: map[string]time.Time{}}}
	for name, every := range p.timers {
		s.Agenda.Timers[name] = now.Add(every)
	}
	s.refreshCredential(p, now)
	return s
}

func (s *state) clone() state {
	c := *s
	c.Agenda.Timers = maps.Clone(s.Agenda.Timers)
	c.Agenda.Reminders = slices.Clone(s.Agenda.Reminders)
	c.Agenda.Notes = slices.Clone(s.Agenda.Notes)
	c.Done = slices.Clone(s.Done)
	return c
}

// doDue does what is due by now. Here the work is only to record it. A timer
// advances by one occurrence, so one that is far behind is due again at once.
func (s *state) doDue(p periods, now time.Time) {
	for name, every := range p.timers {
		if due := s.Agenda.Timers[name]; !due.After(now) {
			s.record(event{Kind: "timer", Name: name, Due: due, At: now})
			s.Agenda.Timers[name] = due.Add(every)
		}
	}
	s.Agenda.Reminders = s.finish("reminder", s.Agenda.Reminders, now)
	s.Agenda.Notes = s.finish("note", s.Agenda.Notes, now)
	if due := s.Agenda.refreshAt(p); !due.After(now) {
		s.record(event{Kind: "credential", Name: "refresh", Due: due, At: now})
		s.refreshCredential(p, now)
	}
}

// finish records the items that are due, and returns the others.
func (s *state) finish(kind string, items []item, now time.Time) (left []item) {
	for _, it := range items {
		if it.Due.After(now) {
			left = append(left, it)
		} else {
			s.record(event{Kind: kind, Name: it.ID, Due: it.Due, At: now})
		}
	}
	return left
}

// refreshCredential stands in for a call to whoever issues it.
func (s *state) refreshCredential(p periods, now time.Time) {
	s.Credential, s.Agenda.CredentialExpires = rand.Text(), now.Add(p.credentialLifetime)
}

func (s *state) record(e event) {
	s.Done = append(s.Done, e)
	s.Done = s.Done[max(0, len(s.Done)-maxDone):]
}

func (a agenda) refreshAt(p periods) time.Time { return a.CredentialExpires.Add(-p.credentialLead) }

// next returns when the earliest work is due.
func (a agenda) next(p periods) time.Time {
	times := []time.Time{a.refreshAt(p)}
	for name := range p.timers {
		times = append(times, a.Timers[name])
	}
	for _, it := range slices.Concat(a.Reminders, a.Notes) {
		times = append(times, it.Due)
	}
	return slices.MinFunc(times, time.Time.Compare)
}
