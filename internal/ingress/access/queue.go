package access

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// The limits on passwords that wait to be checked.
const (
	maxPerClient = 8 // at one app
	maxPerApp    = 64
	maxCheckWait = 10 * time.Second
)

var errBusy = errors.New("too many passwords are waiting to be checked")

// requester identifies the client that wants a password checked, and the app.
type requester struct {
	app    name.App
	client netip.Addr
}

// queue shares the checkers fairly among apps. Only one request of each app competes for a checker at
// a time, so a flood of guesses at one app delays another app by a single check.
type queue struct {
	checkers chan struct{} // has a token for each check under way

	mu    sync.Mutex // guards lanes, and the counts in each
	lanes map[name.App]*lane
}

// lane is one app's waiting requests. It exists only while there are some.
type lane struct {
	head    chan struct{} // has a token while a request is at the front
	total   int
	clients map[netip.Addr]int
}

func newQueue(checkers int) *queue {
	return &queue{checkers: make(chan struct{}, checkers), lanes: make(map[name.App]*lane)}
}

// enter waits for a checker, which leave gives back.
func (q *queue) enter(who requester) (leave func(), err error) {
	l := q.join(who)
	if l == nil {
		return nil, errBusy
	}
	timeout := time.After(maxCheckWait)
	select {
	case l.head <- struct{}{}:
		select {
		case q.checkers <- struct{}{}:
			return func() { <-q.checkers; <-l.head; q.quit(who) }, nil
		case <-timeout:
			<-l.head
		}
	case <-timeout:
	}
	q.quit(who)
	return nil, errBusy
}

// join adds a requester to its app's lane, and returns nil if the lane has no room.
func (q *queue) join(who requester) *lane {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[who.app]
	if l == nil {
		l = &lane{head: make(chan struct{}, 1), clients: make(map[netip.Addr]int)}
		q.lanes[who.app] = l
	}
	if l.total == maxPerApp || l.clients[who.client] == maxPerClient {
		return nil
	}
	l.total++
	l.clients[who.client]++
	return l
}

func (q *queue) quit(who requester) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[who.app]
	l.clients[who.client]--
	if l.clients[who.client] == 0 {
		delete(l.clients, who.client)
	}
	l.total--
	if l.total == 0 {
		delete(q.lanes, who.app)
	}
}
