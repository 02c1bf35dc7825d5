package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

// buildQueue lets a few builds run at once, in the order in which they came.
type buildQueue struct {
	slots chan struct{} // holds a token for each build under way

	mu      sync.Mutex // guards the fields below
	running []*runningBuild
	waiting int
}

type runningBuild struct {
	app   name.App
	began time.Time
}

func newBuildQueue(size int) *buildQueue {
	return &buildQueue{slots: make(chan struct{}, size)}
}

// enter waits for a free slot in which to build app. If it has to wait, it tells the user
// why through say. The caller must call leave when the build has ended.
func (q *buildQueue) enter(ctx context.Context, app name.App, say func([]string)) (leave func(), _ error) {
	select {
	case q.slots <- struct{}{}:
	default:
		if err := q.await(ctx, say); err != nil {
			return nil, err
		}
	}
	build := &runningBuild{app: app, began: time.Now()}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running = append(q.running, build)
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.running = slices.DeleteFunc(q.running, func(b *runningBuild) bool { return b == build })
		<-q.slots
	}, nil
}

func (q *buildQueue) await(ctx context.Context, say func([]string)) error {
	began := time.Now()
	q.mu.Lock()
	reason := q.describe(auth.CallerOf(ctx), began)
	q.waiting++
	q.mu.Unlock()
	say([]string{reason})
	var err error
	select {
	case q.slots <- struct{}{}:
		say([]string{"the build begins, after a wait of " + wholeSeconds(time.Since(began))})
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting--
	return err
}

// describe says what a build waits for. It names only the apps that the caller
// may know of. The caller of this method must hold q.mu.
func (q *buildQueue) describe(caller auth.Caller, now time.Time) string {
	var builds []string
	for _, b := range q.running {
		app := "another app"
		if caller.Names(b.app) {
			app = string(b.app)
		}
		builds = append(builds, fmt.Sprintf("%s (for %s)", app, wholeSeconds(now.Sub(b.began))))
	}
	text := fmt.Sprintf("waiting to build: the node runs %d builds at once", cap(q.slots))
	if len(builds) > 0 {
		text += ", and is building " + strings.Join(builds, " and ")
	}
	if q.waiting > 0 {
		text += fmt.Sprintf("; %d more will go first", q.waiting)
	}
	return text
}

func wholeSeconds(d time.Duration) string { return human.Duration(d.Round(time.Second)) }
