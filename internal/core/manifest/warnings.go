package manifest

import (
	"fmt"
	"path"
	"slices"

	"github.com/torpor-host/torpor/internal/core/schedule"
)

// KeepsAwake reports whether s alone keeps the app from ever sleeping. It is
// false for an app that never sleeps anyway. s must have its Spec.
func (m *Manifest) KeepsAwake(s *Schedule) bool {
	return m.mindsSchedules() && schedule.KeepsAwake(m.Sleep.Idle.Std(), s.Spec)
}

// mindsSchedules reports whether frequent schedules would keep the app's memory in use against its wish.
// They do not keep an app from hibernating between runs.
func (m *Manifest) mindsSchedules() bool { return m.Sleep.Idle != Never && !m.Hibernates() }

// Warnings returns a sentence for each thing that is valid, but unlikely to be meant.
func (m *Manifest) Warnings() []string {
	return slices.Concat(m.keepWarnings(), m.scheduleWarnings(), m.napWarnings())
}

func (m *Manifest) keepWarnings() (warnings []string) {
	for _, keep := range m.Data.Keep {
		if !keep.IsDir() && path.Ext(keep.Path()) == "" {
			warnings = append(warnings, fmt.Sprintf("data.keep takes %q for a file, unless the build makes it: if it is a directory, write %q", keep, keep+"/"))
		}
	}
	return warnings
}

// scheduleWarnings returns a warning for each schedule that keeps the app awake, or a single
// warning if the schedules do so only together. Each schedule must have its Spec.
func (m *Manifest) scheduleWarnings() []string {
	if !m.mindsSchedules() {
		return nil
	}
	const remedy = `shorten sleep.idle, or set it to "never" if that is what you want`
	var warnings []string
	var specs []*schedule.Spec
	for _, s := range m.Schedules {
		specs = append(specs, s.Spec)
		if m.KeepsAwake(&s) {
			warnings = append(warnings, fmt.Sprintf(
				"schedule %q (%s) keeps the app awake: its gaps never exceed sleep.idle (%s), so the app never sleeps; run it less often, %s",
				s.Name, s.Spec, m.Sleep.Idle, remedy))
		}
	}
	if len(warnings) == 0 && schedule.KeepsAwake(m.Sleep.Idle.Std(), specs...) {
		warnings = append(warnings, fmt.Sprintf(
			"the schedules together keep the app awake: the gaps between them never exceed sleep.idle (%s), so the app never sleeps; run them less often or at the same times, %s",
			m.Sleep.Idle, remedy))
	}
	return warnings
}
