package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/runner"
)

// pump is the node's side of a session.
type pump struct {
	agents   *Agents
	instance catalog.Resolved
	session  *Session
	store    *store
	interval time.Duration

	finder finder
	user   *runner.User
	agent  *link // nil until there is a database
}

// run returns nil only if a last round has sent everything.
func (p *pump) run(ctx context.Context) (err error) {
	if p.finder.dir, p.user, err = p.agents.Setting(ctx, p.instance); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.dismiss()) }()
	// The first round waits too, so that the app sets its databases up undisturbed.
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-p.session.finishing.Done():
			last = true
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := p.round(ctx, last); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return p.session.Status().Err
}

// round returns an error only if the session cannot go on.
func (p *pump) round(ctx context.Context, last bool) error {
	found := p.finder.find(ctx, last)
	p.session.note(func(s *Status) { s.Databases = found.paths() })
	if err := p.staff(ctx, found.databases); err != nil {
		return err
	}
	behind := found.err
	if p.agent != nil {
		trouble, err := p.fetch(ctx, found.databases)
		if err != nil {
			return err
		} else if trouble != "" {
			behind = fmt.Errorf("%.500s", trouble)
		}
	}
	if found.err == nil {
		p.store.keepOnly(found.paths(), time.Now())
	}
	if err := p.store.commit(ctx); err != nil {
		return err
	}
	p.session.note(func(s *Status) {
		if s.Err = behind; behind == nil {
			s.SyncedAt = found.at
		}
	})
	return nil
}

// ownerOf returns nil unless a file's owner is the app's choice, as in a container, and the node can become it.
func (p *pump) ownerOf(db database) *runner.User {
	if os.Geteuid() != 0 || !p.instance.Release.Manifest.IsContainer() {
		return nil
	}
	return &db.owner
}

// staff sees that there is an agent, and that it runs as the user who may open the databases.
func (p *pump) staff(ctx context.Context, databases []database) (err error) {
	if len(databases) == 0 {
		return nil
	}
	user := p.user
	if owner := p.ownerOf(databases[0]); owner != nil {
		user = &runner.User{UID: owner.UID, GID: cmp.Or(p.user, owner).GID} // Only the app's group may reach the directory.
	}
	if p.agent != nil && (user == nil || *user == *p.agent.user) {
		return nil
	} else if err := p.dismiss(); err != nil {
		return err
	}
	if p.agent, err = startAgent(ctx, p.agents.Runner, p.instance, p.finder.dir, user); err != nil {
		return fmt.Errorf("start the stream's agent: %w", err)
	}
	return nil
}

func (p *pump) dismiss() error {
	if p.agent == nil {
		return nil
	}
	defer func() { p.agent = nil }()
	return p.agent.close()
}

// fetch stores the agent's changes, and returns its trouble.
func (p *pump) fetch(ctx context.Context, databases []database) (string, error) {
	defer time.AfterFunc(maxRound, func() {
		p.session.note(func(s *Status) { s.Err = cmp.Or(s.Err, errLongRound) })
	}).Stop()
	answer, err := p.agent.ask(databases)
	if err != nil {
		return "", err
	}
	at, next := time.Now(), 0
	for _, c := range answer.Changes {
		if c.Database < next || c.Database >= len(databases) {
			return "", errors.New("the stream's agent sent a change that was not asked for")
		}
		db := databases[c.Database]
		if err := p.store.add(ctx, db, p.ownerOf(db), c, at, p.agent.replies); err != nil {
			return "", fmt.Errorf("stream %s: %w", db.path, err)
		}
		next = c.Database + 1
	}
	return answer.Trouble, nil
}

// maxRound is how long a round may take before the status says so.
const maxRound = 30 * time.Second

var errLongRound = errors.New("a large change is still on its way to the bucket")
