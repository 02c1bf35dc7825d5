package manifest

// setUnlistenedDefaults sets the defaults of an app with [ListenNone]. No
// request can wake it, so unless told otherwise it sleeps only if a schedule can.
func (m *Manifest) setUnlistenedDefaults(given lines) {
	if !given.has("ready.check") {
		m.Ready.Check = CheckRunning
	}
	if !given.has("sleep.idle") && len(m.Schedules) == 0 {
		m.Sleep.Idle = Never
	}
}

// checkUnlistened refuses what needs a listener in an app that has none.
func (m *Manifest) checkUnlistened() error {
	const noUse = `has no use with listen = "none": remove one of the two`
	switch {
	case m.Listen != ListenNone:
		return nil
	case len(m.Hosts) > 0:
		return key("hosts").errorf(noUse)
	case len(m.Sleep.Ignore) > 0:
		return key("sleep.ignore").errorf(noUse)
	case m.Sleep.NextDue != "":
		return key("sleep.next_due").errorf(noUse)
	case m.Handshake != nil:
		return key("handshake").errorf(noUse)
	case m.Ready.Check != CheckRunning && m.Ready.Check != CheckCommand:
		return key("ready.check").errorf(`is %.40q: with listen = "none", use "running" or "command"`, m.Ready.Check)
	}
	for i, s := range m.Schedules {
		if s.Path != "" {
			return key("schedule").item(i).child("path").errorf(`has no use with listen = "none": give the schedule a command instead`)
		}
	}
	return nil
}
