package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Changed makes the instances that a catalog change concerns act on it. It
// returns once their new timers are durable or cannot be, so that no occurrence
// after a deploy is lost to a crash.
func (s *Supervisor) Changed(change catalog.Change) {
	s.cfg.Timers.Remove(change.Removed)
	wrote := s.declare(change.Instances)
	for _, app := range change.Apps {
		wrote = s.app(app).declare() || wrote
	}
	for _, id := range change.Removed {
		if i := s.lookup(id); i != nil {
			i.reconfigure()
		}
	}
	for _, n := range change.Instances {
		s.refresh(n)
	}
	for _, app := range change.Apps {
		s.app(app).refresh()
	}
	if wrote {
		_ = s.cfg.Journal.Flush(context.Background()) // It reports its own trouble, and tries again.
	}
}

// refresh brings an instance into line with the catalog. Most sleepers have nothing to do.
func (s *Supervisor) refresh(n name.Instance) {
	r, offer, ok := s.cfg.Catalog.Offer(n)
	if !ok {
		return
	}
	i, facts := s.find(r.ID)
	if i != nil || facts.Unfinished() || offer.Retry != nil && offer.Retry.Serial != facts.Retried || runsUnasked(s.willRun(r).Release) {
		i := s.pin(r)
		defer i.unpin()
		i.reconfigure()
	}
}

// refresh brings an app's instances into line with the catalog and the book. It
// looks at all of them only if a release that they may be given runs unasked.
func (a *app) refresh() {
	for _, i := range a.sup.liveInstances(a.name) {
		i.reconfigure()
	}
	for _, n := range a.markedInstances() {
		a.sup.refresh(n)
	}
	if slices.ContainsFunc(a.releasesInPlay(), runsUnasked) {
		a.refreshAll()
	}
}

func (a *app) refreshAll() {
	for _, n := range a.instances() {
		a.sup.refresh(n)
	}
}

// instances returns the names of the app's instances, in order.
func (a *app) instances() []name.Instance {
	instances := a.sup.cfg.Catalog.Instances(a.name)
	names := make([]name.Instance, len(instances))
	for n, i := range instances {
		names[n] = i.Name
	}
	slices.Sort(names)
	return names
}

// releasesInPlay returns the installed releases, or all while any has failed.
func (a *app) releasesInPlay() (releases []*catalog.Release) {
	book, _ := a.view()
	if len(book.Records) > 0 {
		return a.sup.cfg.Catalog.Releases(a.name)
	}
	for _, channel := range slices.Sorted(maps.Keys(book.Pointers)) {
		if r := a.sup.cfg.Catalog.Installed(a.name, channel); r != nil {
			releases = append(releases, r)
		}
	}
	return releases
}

// declare gives the app's instances the timers of the releases that they will
// run. It leaves the sleepers alone if that cannot have changed.
func (a *app) declare() (wrote bool) {
	a.sup.declaring.Lock()
	defer a.sup.declaring.Unlock()
	before := a.timetable
	a.timetable = a.describeTimetable()
	if a.timetable != before {
		return a.sup.declareLocked(a.instances())
	}
	var live []name.Instance
	for _, i := range a.sup.liveInstances(a.name) {
		live = append(live, i.name)
	}
	return a.sup.declareLocked(live)
}

// describeTimetable returns a text that changes whenever a sleeper's timers may have to.
func (a *app) describeTimetable() string {
	var text strings.Builder
	book, _ := a.view()
	for n, r := range a.releasesInPlay() {
		for _, s := range r.Manifest.Schedules {
			fmt.Fprintln(&text, n, s.Name, s.Spec.Identity())
		}
		for _, w := range r.Manifest.Sleep.Warm {
			fmt.Fprintln(&text, n, w)
		}
	}
	if text.Len() > 0 {
		fmt.Fprintln(&text, slices.Sorted(maps.Keys(book.Pointers)))
		if len(book.Records) > 0 {
			fmt.Fprintln(&text, book.Serial, epochs(book))
		}
	}
	return text.String()
}

func (s *Supervisor) declare(names []name.Instance) (wrote bool) {
	s.declaring.Lock()
	defer s.declaring.Unlock()
	return s.declareLocked(names)
}

func (s *Supervisor) declareLocked(names []name.Instance) (wrote bool) {
	return len(names) > 0 && s.cfg.Timers.Declare(func(yield func(catalog.Resolved) bool) {
		for _, n := range names {
			if r, ok := s.cfg.Catalog.Resolve(n); ok && !yield(s.willRun(r)) {
				return
			}
		}
	})
}

// willRun returns r with the release that it is to run. One that is down keeps the installed one.
func (s *Supervisor) willRun(r catalog.Resolved) catalog.Resolved {
	if book, _ := s.app(r.Name.App()).view(); len(book.Records) > 0 {
		r, _ = s.cfg.Catalog.As(r, s.Observe(r).State.Target)
	}
	return r
}
