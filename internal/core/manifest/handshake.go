package manifest

import (
	"cmp"
	"strings"
)

// maxHandshakeGrace limits stop.grace, so that a stop ends within the drain that the app has granted.
const maxHandshakeGrace = 3 * minute

// defaultPath returns where an app that speaks d answers the handshake.
func (d Dialect) defaultPath() string {
	if d == DialectPaperclip {
		return "/api/instance/task-drain"
	}
	return "/.well-known/torpor/drain"
}

func (h *Handshake) setDefaults(given lines) {
	if !given.has("handshake.dialect") {
		h.Dialect = DialectTorpor
	}
	if !given.has("handshake.path") {
		h.Path = h.Dialect.defaultPath()
	}
	if !given.has("handshake.catalog") {
		h.Catalog = DeadlineCatalog
	}
	if !given.has("handshake.min_sleep") {
		h.MinSleep = 5 * minute
	}
	if !given.has("handshake.wake_lead") {
		h.WakeLead = 2 * minute
	}
}

func (m *Manifest) checkHandshake() error {
	h := m.Handshake
	switch {
	case h == nil:
		return nil
	case m.Stop.Grace > maxHandshakeGrace:
		return key("stop.grace").errorf("is %s, but the stop must fit in the handshake's drain: use at most %s", m.Stop.Grace, maxHandshakeGrace)
	case m.Sleep.NextDue != "":
		return key("sleep.next_due").errorf("has no use with [handshake], which gives the next deadline itself: remove one of the two")
	case strings.Contains(h.Path, "?"):
		return key("handshake.path").errorf("is %.80q, but the handshake adds its own query: leave out the ? and what follows it", h.Path)
	}
	return cmp.Or(
		checkChoice("handshake.dialect", h.Dialect, DialectTorpor, DialectPaperclip),
		checkLocalPath("handshake.path", h.Path),
		checkChoice("handshake.catalog", h.Catalog, DeadlineCatalog, NoCatalog),
		checkDuration("handshake.min_sleep", h.MinSleep, 0, day),
		checkDuration("handshake.wake_lead", h.WakeLead, 0, hour),
	)
}
