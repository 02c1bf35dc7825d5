package manifest

import "fmt"

const minNap = 10 * millisecond

// Naps reports whether an instance that has been idle for sleep.nap is frozen.
func (m *Manifest) Naps() bool { return m.Sleep.Nap < m.Sleep.Idle && !m.AsksBeforeSleep() }

// napWarnings explains why sleep.nap has no effect, if it is set and has none.
func (m *Manifest) napWarnings() []string {
	switch {
	case m.Sleep.Nap == Never || m.Naps():
		return nil
	case m.KeepsTime():
		return []string{"sleep.nap has no effect: an app with a handshake or sleep.next_due would miss its own deadlines while frozen"}
	case m.AsksBeforeSleep():
		return []string{"sleep.nap has no effect: an app with sleep.idle_command may be working with no request in flight, and a nap would freeze that work"}
	}
	return []string{fmt.Sprintf("sleep.nap (%s) has no effect: the app sleeps first, after sleep.idle (%s)", m.Sleep.Nap, m.Sleep.Idle)}
}
