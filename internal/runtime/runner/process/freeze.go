package process

import (
	"context"
	"errors"
	"syscall"

	"github.com/torpor-host/torpor/internal/runtime/pager"
)

// maxStopRounds bounds the search for processes that fork while they are being signalled.
const maxStopRounds = 10

// SetFrozen implements [runner.Freezable].
func (l *launch) SetFrozen(frozen bool) error {
	switch {
	case l.Group != "":
		return l.Group.SetFrozen(frozen)
	case frozen:
		return l.signalAll(syscall.SIGSTOP)
	}
	return l.signalAll(syscall.SIGCONT)
}

// PageOut implements [runner.Hibernator].
func (l *launch) PageOut(ctx context.Context) (pager.Outcome, error) {
	outcome, err := l.Freezer.PageOut(ctx)
	if errors.Is(err, pager.ErrKept) && l.HasAccount && l.WholeAccount().Group == "" {
		err = errors.New("a restart of the node has reset its cgroup, so the memory that its processes share cannot go to swap until the app is restarted")
	}
	return outcome, err
}

// signalAll signals each member once, and repeats the listing until it finds no new member.
func (l *launch) signalAll(sig syscall.Signal) error {
	sent := make(map[identity]bool)
	for range maxStopRounds {
		before := len(sent)
		tree, err := l.tree()
		for _, p := range tree {
			if !sent[p.identity] {
				sent[p.identity], err = true, errors.Join(err, p.signal(sig))
			}
		}
		if err != nil || len(sent) == before {
			return err
		}
	}
	return errors.New("its processes keep forking")
}
