package process

import (
	"context"
	"errors"
	"syscall"

	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	frozenFile = "frozen"
	// maxStopRounds bounds the search for processes that fork while they are being signalled.
	maxStopRounds = 10
)

func (l *launch) Freeze() error {
	return l.freezer.Freeze(l.file(frozenFile), func() error {
		if l.Group != "" {
			return l.Group.SetFrozen(true)
		}
		return l.signalAll(syscall.SIGSTOP)
	})
}

func (l *launch) Thaw() error {
	return l.freezer.Thaw(l.file(frozenFile), func() error {
		if l.Group != "" {
			return l.Group.SetFrozen(false)
		}
		return l.signalAll(syscall.SIGCONT)
	})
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

func (l *launch) PageOut(ctx context.Context) error {
	if l.Group != "" && l.Group.Reclaim() == nil {
		return nil
	}
	pids, err := l.members()
	for _, pid := range pids {
		err = errors.Join(err, memory.PageOut(ctx, pid))
	}
	return err
}
