package releasecache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// roundPause lets a burst of changes share one round of a task.
	roundPause = 100 * time.Millisecond
	// Failed work is retried after a pause that doubles from minRetry to maxRetry.
	minRetry = time.Second
	maxRetry = time.Minute
	// surveyEvery is how often the cache looks for work that no change to the catalog has announced.
	surveyEvery = time.Hour
)

// Run does the background work until ctx ends: it prefetches releases, keeps the bucket in
// step with the catalog, and deletes local copies of removed releases.
func (c *Cache) Run(ctx context.Context, discard Discard) {
	if c == nil {
		return
	}
	warn := func(message string) func(name.App, error) {
		return func(app name.App, err error) { c.cfg.Log.Warn(message, "app", app, "error", err) }
	}
	tidy := func(ctx context.Context, app name.App) error { return c.tidy(ctx, app, discard) }
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { c.tidying.run(ctx, tidy, warn("this node's copy of a removed release could not be deleted")) })
	tasks.Go(func() { c.prefetching.run(ctx, c.prefetch, warn("a release could not be fetched ahead of its use")) })
	if !c.isWorker() {
		tasks.Go(func() { c.sharing.run(ctx, c.share, warn("the bucket's releases could not be brought up to date")) })
	}
	for {
		c.survey(ctx)
		if wait.For(ctx, surveyEvery) != nil {
			return
		}
	}
}

// survey queues work for every app of which the node or the bucket has releases, since an app may have been
// removed while this node was down. It ignores errors: the next survey tries again, and the tasks report the
// cause.
func (c *Cache) survey(ctx context.Context) {
	present, _ := c.cfg.Workspace.Apps()
	c.tidying.add(present...)
	images, _ := c.cfg.Images.KeptImages(ctx)
	c.tidying.add(slices.Collect(maps.Keys(images))...)
	published, _ := c.remote.list(ctx, c.remote.top())
	c.sharing.add(slices.AppendSeq(c.cfg.Catalog.Apps(), maps.Keys(published))...)
}

// task is the set of apps for which one kind of background work is due.
type task struct {
	added chan struct{} // has a token when apps have been added

	mu   sync.Mutex
	apps map[name.App]bool
}

func newTask() *task { return &task{added: make(chan struct{}, 1), apps: make(map[name.App]bool)} }

func (t *task) add(apps ...name.App) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, app := range apps {
		t.apps[app] = true
	}
	wait.Notify(t.added)
}

func (t *task) take() []name.App {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer clear(t.apps)
	return slices.Sorted(maps.Keys(t.apps))
}

// run calls work for each app that is due, until ctx ends. It reports only the
// first of an app's consecutive failures.
func (t *task) run(ctx context.Context, work func(context.Context, name.App) error, report func(name.App, error)) {
	failing := make(map[name.App]bool)
	var retry <-chan time.Time // nil unless something is failing
	for delay, again := minRetry, true; again; again = wait.For(ctx, roundPause) == nil {
		select {
		case <-ctx.Done():
			return
		case <-retry:
			retry, delay = nil, backoff.Next(delay, minRetry, maxRetry)
			t.add(slices.Collect(maps.Keys(failing))...)
		case <-t.added:
		}
		for _, app := range t.take() {
			switch err := work(ctx, app); {
			case ctx.Err() != nil:
				return
			case err == nil:
				delete(failing, app)
			case !failing[app]:
				failing[app] = true
				report(app, err)
			}
		}
		if len(failing) == 0 {
			retry, delay = nil, minRetry
		} else if retry == nil {
			retry = time.After(delay)
		}
	}
}
