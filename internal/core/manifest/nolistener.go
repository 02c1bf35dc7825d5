package manifest

import "slices"

// setNoListenerDefaults sets the defaults of an app that has no server for requests. No
// request can wake such an app. So by default it sleeps only if a schedule or a TCP
// connection can wake it, or if it is nothing but static files.
func (m *Manifest) setNoListenerDefaults(given lines) {
	onlyFiles := !m.HasMain() && len(m.Workers)+len(m.Schedules) == 0
	if !given.has("ready.check") {
		m.Ready.Check = CheckRunning
		if len(m.TCP) > 0 {
			m.Ready.Check = m.databaseCheck()
		}
	}
	if !given.has("deploy.settle") && onlyFiles {
		m.Deploy.Settle = 0
	}
	switch {
	case given.has("sleep.idle") || len(m.TCP) > 0 || m.IsService():
	case onlyFiles:
		m.Sleep.Idle = minIdle
	case len(m.Schedules) == 0:
		m.Sleep.Idle = Never
	}
}

// checkNoListener refuses what needs a listener in an app that has none.
func (m *Manifest) checkNoListener() error {
	with, remedy := `with listen = "none"`, "remove one of the two"
	if m.Listen != ListenNone {
		with, remedy = "with no command", "remove it"
	}
	noUse := func(k key) error { return k.errorf("has no use %s: %s", with, remedy) }
	switch {
	case m.Serves() && (m.Ready.Check == CheckAuto || m.Ready.Check == CheckExit):
		return key("ready.check").errorf(`is %q, which is for a service with no HTTP port: use another`, m.Ready.Check)
	case m.Serves():
		return nil
	case m.Listen == ListenNone && len(m.Hosts) > 0:
		return noUse("hosts")
	case m.Listen == ListenNone && len(m.Statics) > 0:
		return noUse("static")
	case len(m.Sleep.Ignore) > 0:
		return noUse("sleep.ignore")
	case len(m.Sleep.IgnoreSets) > 0:
		return noUse("sleep.ignore_sets")
	case m.Sleep.NextDue != "":
		return noUse("sleep.next_due")
	case m.Handshake != nil:
		return noUse("handshake")
	case len(m.TCP) > 0 && (m.Ready.Check == CheckHTTP || m.Ready.Check == CheckHTTPStrict):
		return key("ready.check").errorf(`is %q: with no HTTP, use "tcp" or "command"`, m.Ready.Check)
	case len(m.TCP) == 0 && !slices.Contains([]Check{CheckRunning, CheckCommand, CheckAuto, CheckExit}, m.Ready.Check):
		return key("ready.check").errorf(`is %.40q: %s, use "running" or "command"`, m.Ready.Check, with)
	}
	for i, s := range m.Schedules {
		if s.Path != "" {
			return key("schedule").item(i).child("path").errorf(`has no use %s: give the schedule a command instead`, with)
		}
	}
	return nil
}
