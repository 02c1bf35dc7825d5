package budget

import (
	"container/list"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// line has the starts that are waiting. Apps take turns, and each app's starts
// are first in, first out. The zero value is an empty line.
type line struct {
	apps   list.List                  // apps is a list of *queue. The app that was granted a slot longest ago comes first.
	queues map[name.App]*list.Element // queues indexes apps by name.
}

// queue is one app's part of a line. It is never empty.
type queue struct {
	app    name.App
	starts list.List // a list of *Slot
}

func queueAt(e *list.Element) *queue { return e.Value.(*queue) }

// oldest returns the queue's first start, or nil for a nil queue.
func (q *queue) oldest() *Slot {
	if q == nil {
		return nil
	}
	return q.starts.Front().Value.(*Slot)
}

func (l *line) push(t *Slot) {
	if l.queues == nil {
		l.queues = make(map[name.App]*list.Element)
	}
	if l.queues[t.app()] == nil {
		l.queues[t.app()] = l.apps.PushBack(&queue{app: t.app()})
	}
	t.place = queueAt(l.queues[t.app()]).starts.PushBack(t)
}

func (l *line) remove(t *Slot) {
	e := l.queues[t.app()]
	queueAt(e).starts.Remove(t.place)
	t.place = nil
	if queueAt(e).starts.Len() == 0 {
		l.apps.Remove(e)
		delete(l.queues, t.app())
	}
}

func (l *line) moveToBack(app name.App) { l.apps.MoveToBack(l.queues[app]) }

func (l *line) count(app name.App) int {
	if e := l.queues[app]; e != nil {
		return queueAt(e).starts.Len()
	}
	return 0
}

// next returns the oldest start of the first app among the apps that have the fewest slots, or nil.
func (l *line) next(s slots) *Slot {
	var best *queue
	for e := l.apps.Front(); e != nil && (best == nil || len(s.byApp[best.app]) > 0); e = e.Next() {
		if q := queueAt(e); best == nil || len(s.byApp[q.app]) < len(s.byApp[best.app]) {
			best = q
		}
	}
	return best.oldest()
}

// leastDemanding looks at the apps that have no slot. It returns the oldest
// start of the app with the fewest waiting starts, or nil.
func (l *line) leastDemanding(s slots) *Slot {
	var best *queue
	for e := l.apps.Front(); e != nil && (best == nil || best.starts.Len() > 1); e = e.Next() {
		if q := queueAt(e); len(s.byApp[q.app]) == 0 && (best == nil || q.starts.Len() < best.starts.Len()) {
			best = q
		}
	}
	return best.oldest()
}

// all yields every start: each app's oldest, and then the rest.
func (l *line) all(yield func(*Slot) bool) {
	for e := l.apps.Front(); e != nil; e = e.Next() {
		if !yield(queueAt(e).oldest()) {
			return
		}
	}
	for e := l.apps.Front(); e != nil; e = e.Next() {
		for t := queueAt(e).starts.Front().Next(); t != nil; t = t.Next() {
			if !yield(t.Value.(*Slot)) {
				return
			}
		}
	}
}

// slots has the starts that count against the limit on concurrent starts.
type slots struct {
	taken int
	byApp map[name.App][]*Slot // oldest first; never empty
}

func (s *slots) take(t *Slot) {
	s.taken++
	s.byApp[t.app()] = append(s.byApp[t.app()], t)
}

func (s *slots) free(t *Slot) {
	s.taken--
	s.byApp[t.app()] = slices.DeleteFunc(s.byApp[t.app()], func(other *Slot) bool { return other == t })
	if len(s.byApp[t.app()]) == 0 {
		delete(s.byApp, t.app())
	}
}
