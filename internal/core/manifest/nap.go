package manifest

import "fmt"

const minNap, minMaxFrozen = 10 * millisecond, 1000 * millisecond

// Naps reports whether an instance that has been idle for sleep.nap is frozen.
func (m *Manifest) Naps() bool { return m.Sleep.Nap < m.Sleep.Idle && !m.AsksBeforeSleep() }

// Hibernates reports whether an instance that has been idle for sleep.hibernate is frozen and paged out.
func (m *Manifest) Hibernates() bool { return m.Sleep.Hibernate < m.Sleep.Idle && !m.AsksBeforeSleep() }

// MayHibernate reports whether an instance may hibernate, by its own setting or
// because it may be the dependency of an instance that does.
func (m *Manifest) MayHibernate() bool {
	return m.Hibernates() || (!m.Public || len(m.TCP) > 0) && !m.AsksBeforeSleep()
}

// napWarnings explains each setting about naps and hibernation that has no effect.
func (m *Manifest) napWarnings() (warnings []string) {
	for _, setting := range []struct {
		key   string
		after Duration
	}{{"sleep.nap", m.Sleep.Nap}, {"sleep.hibernate", m.Sleep.Hibernate}} {
		switch {
		case setting.after == Never:
		case m.KeepsTime():
			warnings = append(warnings, setting.key+" has no effect: an app with a handshake or sleep.next_due would miss its own deadlines while frozen")
		case m.AsksBeforeSleep():
			warnings = append(warnings, setting.key+" has no effect: an app with sleep.idle_command may be working with no request in flight, and a nap would freeze that work")
		case setting.after >= m.Sleep.Idle:
			warnings = append(warnings, fmt.Sprintf("%s (%s) has no effect: the app sleeps first, after sleep.idle (%s)", setting.key, setting.after, m.Sleep.Idle))
		}
	}
	if m.Naps() && m.Hibernates() && m.Sleep.Nap >= m.Sleep.Hibernate {
		warnings = append(warnings, fmt.Sprintf("sleep.nap (%s) has no effect: the app hibernates first, after sleep.hibernate (%s)", m.Sleep.Nap, m.Sleep.Hibernate))
	}
	if m.Sleep.Streams == KeepStreams && !m.Naps() && !m.Hibernates() {
		warnings = append(warnings, `sleep.streams = "keep" has no effect: the app neither naps nor hibernates, so an open stream keeps it awake`)
	}
	return warnings
}
