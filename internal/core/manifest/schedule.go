package manifest

import (
	"cmp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/schedule"
)

const maxSchedules = 20

// ParseSpec reads "every 5m" or "cron 30 2 * * *", as [schedule.Spec.String]
// writes them. The zone is that of a cron expression, and UTC if empty. An
// interval is the same in every zone.
func ParseSpec(text, zone string) (*schedule.Spec, error) {
	kind, rest, _ := strings.Cut(strings.Join(strings.Fields(text), " "), " ")
	switch kind {
	case "cron":
		return schedule.Cron(rest, zone)
	case "every":
		interval, err := ParseDuration(rest)
		if err != nil {
			return nil, err
		}
		return schedule.Every(interval.Std())
	}
	return nil, fault.Invalid.Errorf(`%.80q is not a schedule: write one like "every 5m" or "cron 30 2 * * *"`, text)
}

// Schedule returns the schedule with a name, or nil.
func (m *Manifest) Schedule(name string) *Schedule {
	for i := range m.Schedules {
		if m.Schedules[i].Name == name {
			return &m.Schedules[i]
		}
	}
	return nil
}

func (s *Schedule) setDefaults() {
	if s.Cron != "" && s.Timezone == "" {
		s.Timezone = "UTC"
	}
}

// setSpecs sets the Spec of every schedule.
func (m *Manifest) setSpecs() (err error) {
	for i := range m.Schedules {
		s := &m.Schedules[i]
		if s.Spec, err = s.parseSpec(key("schedule").item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Schedule) parseSpec(k key) (*schedule.Spec, error) {
	if s.Cron == "" {
		spec, err := schedule.Every(s.Every.Std())
		return spec, k.child("every").wrap(err)
	}
	// Try the expression alone first, to know which line is at fault.
	if _, err := schedule.Cron(s.Cron, ""); err != nil {
		return nil, k.child("cron").blame(err)
	}
	spec, err := schedule.Cron(s.Cron, s.Timezone)
	return spec, k.child("timezone").wrap(err)
}

func (m *Manifest) checkSchedules(given lines) error {
	const list key = "schedule"
	if len(m.Schedules) > maxSchedules {
		return list.item(maxSchedules).errorf("is given %d times: keep at most %d", len(m.Schedules), maxSchedules)
	}
	names := nameSet{}
	for i, s := range m.Schedules {
		k := list.item(i)
		err := cmp.Or(
			names.add(k.child("name"), s.Name),
			s.checkTimes(k, given),
			s.checkAction(k),
			checkDuration(k.child("stay"), s.Stay, 0, day),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Schedule) checkTimes(k key, given lines) error {
	hasEvery := s.Every != 0 || given.has(k.child("every"))
	switch {
	case hasEvery && s.Cron != "":
		return k.errorf("%q has both every and cron: keep one", s.Name)
	case !hasEvery && s.Cron == "":
		return k.errorf(`%q does not say when: add a line like every = "6h" or cron = "30 2 * * *"`, s.Name)
	case hasEvery && s.Timezone != "":
		return k.child("timezone").errorf("has no use with every: remove it, or use cron")
	}
	_, err := s.parseSpec(k)
	return err
}

func (s *Schedule) checkAction(k key) error {
	switch {
	case s.Path != "" && !s.Command.IsZero():
		return k.errorf("%q has both path and command: keep one", s.Name)
	case s.Path != "":
		return checkLocalPath(k.child("path"), s.Path)
	case s.Command.IsZero():
		return k.errorf(`%q has nothing to do: add a line like path = "/jobs/sweep" or command = "./cleanup"`, s.Name)
	}
	return checkCommand(k.child("command"), s.Command)
}
