package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// A reclaim cannot free pages that are still being written, so it is repeated after
	// reclaimPause, until a round frees less than worthReclaiming and nothing is being written.
	reclaimPause    = 10 * time.Millisecond
	worthReclaiming = 256 << 10
	maxReclaims     = 200
)

// Account is a group with the memory controller. The kernel charges it for its processes' pages, for the
// files that they were first to read, and for the kernel's own memory on their behalf.
type Account struct {
	Group Group // empty if there is no account
	V1    bool  // the group is in version 1
}

// AccountOf returns the account that a process is charged to, which other processes may share.
func AccountOf(pid int) Account {
	m, _ := membershipOf(strconv.Itoa(pid)) // A machine with only version 1 has an account all the same.
	return accountAmong(m.Group, m.V1)
}

func accountAmong(v2 Group, v1 map[Controller]Group) Account {
	if group := v1[Memory]; group != "" {
		return Account{Group: group, V1: true}
	}
	if _, err := os.Stat(v2.file("memory.current")); err != nil || v2 == "" {
		return Account{}
	}
	return Account{Group: v2}
}

// ID tells the account from a later one of the same group. Turning the controller off and on makes the account, and its files, anew.
func (a Account) ID() uint64 {
	if a.Group == "" {
		return 0
	}
	return inodeOf(a.Group.file("memory.stat"))
}

// Charge is what an account is charged for, in bytes.
type Charge struct {
	Total     int64 // everything that is in memory
	Files     int64 // the part of Total that caches files
	IdleFiles int64 // the part of Files that has not been used lately
	Swapped   int64 // what is in swap, and not in memory
	writing   int64
}

// Charge returns the account's charge now.
func (a Account) Charge() Charge {
	stat := func(key string) int64 { return a.Group.number("memory.stat", key) }
	if a.V1 {
		return Charge{
			Total: a.Group.number("memory.usage_in_bytes", ""), Files: stat("total_cache") - stat("total_shmem"), IdleFiles: stat("total_inactive_file"),
			Swapped: stat("total_swap"), writing: stat("total_writeback"),
		}
	}
	return Charge{
		Total: a.Group.number("memory.current", ""), Files: stat("file") - stat("shmem"), IdleFiles: stat("inactive_file"),
		Swapped: max(a.Group.number("memory.swap.current", "")-stat("swapcached"), 0), writing: stat("file_writeback"),
	}
}

// AllowSwap lets the account's pages go to swap until forbid is called, even if it has a memory limit. Pages
// that are in swap by then stay there. The limit also bounds how much can go.
func (a Account) AllowSwap() (forbid func()) {
	file, allowed := "memory.swap.max", a.Group.number("memory.max", "")
	if a.V1 {
		file, allowed = "memory.swappiness", 0
		if slices.Equal(a.Group.words(file), []string{"0"}) {
			allowed = 100
		}
	}
	if a.Group == "" || allowed == 0 || a.Group.write(file, strconv.FormatInt(allowed, 10)) != nil {
		return func() {}
	}
	return func() { _ = a.Group.write(file, "0") } // This fails only if the group has been removed.
}

// Reclaim frees all that can be freed of the account's memory. It returns at once when ctx ends.
func (a Account) Reclaim(ctx context.Context) error {
	if a.Group == "" {
		return nil
	}
	before := a.Charge()
	for range maxReclaims {
		file, amount := "memory.reclaim", before.Total
		if a.V1 {
			file, amount = "memory.force_empty", 0
		}
		// EAGAIN says that some memory remains, as some always does.
		if err := a.Group.writeUntil(ctx, file, strconv.FormatInt(amount, 10)); err != nil && !errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("reclaim the memory of cgroup %s: %w", a.Group, err)
		}
		after := a.Charge()
		if before.Total-after.Total < worthReclaiming && before.writing+after.writing == 0 {
			break
		}
		if err := wait.For(ctx, reclaimPause); err != nil {
			return err
		}
		before = after
	}
	return nil
}
