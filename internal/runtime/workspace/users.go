package workspace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

type idRange struct{ first, count int }

// idRanges are the ranges that apps' uids come from, best first. No distribution or container
// tool assigns the first range. The second fits a 16-bit user namespace. A uid is drawn at
// random, so that two nodes on one machine are unlikely to share any.
var idRanges = []idRange{{first: 0x7000_0000, count: 0x0f00_0000}, {first: 40_000, count: 20_000}}

// UserStore remembers which app has which uid.
type UserStore interface {
	Users(context.Context) (map[name.App]int, error)
	AddUser(ctx context.Context, app name.App, uid int) error
}

// Users gives each app a uid, and a group of the same number. Neither needs an
// entry in the system's user database.
type Users struct {
	store UserStore
	ids   idRange
	known sync.Map // name.App to uid

	adding sync.Mutex // held while a uid is chosen and stored; guards taken
	taken  map[int]bool
}

// LoadUsers reads the uids that have been given out.
func LoadUsers(ctx context.Context, store UserStore) (*Users, error) {
	uids, err := store.Users(ctx)
	if err != nil {
		return nil, err
	}
	u := &Users{store: store, taken: make(map[int]bool), ids: idRanges[0]}
	if uidMap, err := os.ReadFile("/proc/self/uid_map"); err == nil {
		u.ids = usableRange(string(uidMap))
	}
	for app, uid := range uids {
		u.known.Store(app, uid)
		u.taken[uid] = true
	}
	return u, nil
}

// usableRange returns the best range that a user namespace maps, or none.
func usableRange(uidMap string) idRange {
	for _, r := range idRanges {
		for line := range strings.Lines(uidMap) {
			var inside, outside, count int
			_, err := fmt.Sscan(line, &inside, &outside, &count)
			if err == nil && inside <= r.first && r.first+r.count <= inside+count {
				return r
			}
		}
	}
	return idRange{}
}

// of returns an app's user. On a nil Users it returns nil, which means the node's user.
func (u *Users) of(ctx context.Context, app name.App) (*runner.User, error) {
	if u == nil {
		return nil, nil
	}
	if _, ok := u.known.Load(app); !ok {
		if err := u.add(ctx, app); err != nil {
			return nil, fmt.Errorf("give %s a user of its own: %w", app, err)
		}
	}
	uid, _ := u.known.Load(app)
	return &runner.User{UID: uid.(int), GID: uid.(int)}, nil
}

func (u *Users) add(ctx context.Context, app name.App) error {
	u.adding.Lock()
	defer u.adding.Unlock()
	if _, ok := u.known.Load(app); ok {
		return nil
	}
	for range min(u.ids.count, 1000) {
		uid := u.ids.first + rand.IntN(u.ids.count)
		if u.taken[uid] || inSystem(uid) {
			continue
		}
		if err := u.store.AddUser(ctx, app, uid); err != nil {
			return err
		}
		u.taken[uid] = true
		u.known.Store(app, uid)
		return nil
	}
	return errors.New("this machine has no uid to spare: start the node with --run-as-self")
}

func inSystem(id int) bool {
	_, noUser := user.LookupId(strconv.Itoa(id))
	_, noGroup := user.LookupGroupId(strconv.Itoa(id))
	return noUser == nil || noGroup == nil
}

// ownName returns the name of the node's user, or "" if that user has no name.
var ownName = sync.OnceValue(func() string {
	if own, err := user.Current(); err == nil {
		return own.Username
	}
	return ""
})

// nameUser returns the name of the user that an app's processes run as. It also
// sets USER and LOGNAME, unless the app has set them.
func (w *Workspace) nameUser(env environment, app name.App) string {
	userName := "torpor-" + string(app) // The prefix avoids a clash with one of the machine's users.
	if w.cfg.Users == nil {
		userName = ownName()
	}
	for _, key := range []string{"USER", "LOGNAME"} {
		if _, set := env[key]; !set && userName != "" {
			env[key] = userName
		}
	}
	return userName
}
