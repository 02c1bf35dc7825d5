package schedule

// dayPlan holds, for each hour of a day in UTC, the minutes of its occurrences.
type dayPlan [24]set

// dayKind is all that a cron spec's plan for a day in UTC depends on.
type dayKind struct {
	dates         [3]bool // whether the day before, the day and the day after match
	before, after int64   // the zone's offsets as the day before begins and as the day ends
	change        int64   // from midnight to the change of offset, if they differ
}

// dayPlanner lists a cron spec's occurrences a day at a time. Even decades have
// only a few kinds of day, so it caches the plan of each kind.
type dayPlanner struct {
	spec  *Spec
	plans map[dayKind]*dayPlan
}

func newDayPlanner(s *Spec) *dayPlanner {
	return &dayPlanner{spec: s, plans: map[dayKind]*dayPlan{}}
}

// plan returns the plan of the day that begins at a midnight in UTC. The caller
// must not change it.
func (p *dayPlanner) plan(midnight int64) *dayPlan {
	kind := p.kindOf(midnight)
	if plan, ok := p.plans[kind]; ok {
		return plan
	}
	plan := new(dayPlan)
	c := &p.spec.cron
	z := p.spec.zone
	for t := c.next(midnight-1, z); t < midnight+day; t = c.next(t, z) {
		plan[(t-midnight)/hour] |= 1 << (t % hour / minute)
	}
	p.plans[kind] = plan
	return plan
}

func (p *dayPlanner) kindOf(midnight int64) dayKind {
	var kind dayKind
	for i := range kind.dates {
		kind.dates[i] = p.spec.cron.matchesDate(midnight + int64(i-1)*day)
	}
	offset, until := p.spec.zone.offsetAt(midnight - day)
	kind.before, kind.after = offset, offset
	if until < midnight+day {
		kind.after, _ = p.spec.zone.offsetAt(midnight + day)
		kind.change = until - midnight
	}
	return kind
}
