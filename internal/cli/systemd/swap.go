package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/sys/memory"
)

const (
	// SwapPath is the swap file that an installation can make. It is outside the state directory, so that no backup has it.
	SwapPath = "/var/lib/torpor.swap"
	// systemd requires a swap unit to be named after its file.
	swapUnit = "var-lib-torpor.swap.swap"

	minSwap = 64 << 20
	// spareDisk is what a swap file must leave free on its disk.
	spareDisk = 1 << 30
)

// SwapUnit turns the swap file on at every boot.
var SwapUnit = File{Path: "/etc/systemd/system/" + swapUnit, Text: `[Unit]
Description=Swap for torpor's hibernating apps

[Swap]
What=` + SwapPath + `

[Install]
WantedBy=swap.target
`}

// CheckSwap returns an error if the machine cannot have a swap file of that size.
func (m Machine) CheckSwap(size int64) error {
	if size < minSwap {
		return fault.Invalid.Errorf("--swap is %s: give at least %s, with its unit, as in --swap 4GiB", human.Bytes(size), human.Bytes(minSwap))
	}
	if m.swapSize() == size {
		return nil
	}
	if m.Root == "" {
		table, _ := os.ReadFile("/proc/swaps") // Without the file, there is no swap.
		if err := checkEmptying(string(table), memory.Read().Available); err != nil {
			return err
		}
	}
	disk, err := fstree.SpaceOf(m.Path(filepath.Dir(SwapPath)))
	if err != nil {
		return err
	}
	if free := int64(disk.FreeBytes); size > free-spareDisk {
		return fault.Invalid.Errorf("--swap is %s, but %s has only %s free, and %s must stay so: give less",
			human.Bytes(size), disk.Dir, human.Bytes(free), human.Bytes(spareDisk))
	}
	return nil
}

// checkEmptying returns an error if what is in the swap file may not fit in the available memory,
// as it must while the file is replaced. table is the text of /proc/swaps.
func checkEmptying(table string, available int64) error {
	var kibibytes, usedKibibytes int64
	_, row, _ := strings.Cut(table, "\n"+SwapPath+" ")
	_, _ = fmt.Sscan(row, new(string), &kibibytes, &usedKibibytes) // A file that is not turned on has no row.
	if used := usedKibibytes << 10; used > available*3/4 {
		return fault.Conflict.Errorf("changing the size of %s brings the %s in swap back to memory, of which only %s is available: "+
			"stop torpor with `systemctl stop torpor` first, or put some apps to sleep", SwapPath, human.Bytes(used), human.Bytes(available))
	}
	return nil
}

// swapSize returns the size of the swap file, or zero if there is none.
func (m Machine) swapSize() int64 {
	info, err := os.Stat(m.Path(SwapPath))
	if err != nil {
		return 0
	}
	return info.Size()
}

// MakeSwap makes the swap file, and has it turned on now and at every boot. SwapUnit must have been written.
// A file of another size is replaced, which first brings everything in it back to memory.
func (m Machine) MakeSwap(ctx context.Context, size int64) error {
	if m.swapSize() != size {
		if err := m.replaceSwap(ctx, size); err != nil {
			return fmt.Errorf("make %s: %w", m.Path(SwapPath), err)
		}
	}
	if m.Root != "" {
		return systemctl(ctx, "--root", m.Root, "enable", swapUnit)
	}
	return systemctl(ctx, "enable", "--now", swapUnit)
}

func (m Machine) replaceSwap(ctx context.Context, size int64) (err error) {
	path := m.Path(SwapPath)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".torpor-swap-") // Only its owner may read it.
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.Remove(draft.Name()))
		}
	}()
	if err := draft.Close(); err != nil {
		return err
	}
	_ = run(ctx, "chattr", "+C", draft.Name()) // Btrfs needs copy-on-write turned off. Other file systems refuse this.
	if err := run(ctx, "fallocate", "--length", strconv.FormatInt(size, 10), draft.Name()); err != nil {
		return err
	}
	if err := run(ctx, "mkswap", draft.Name()); err != nil {
		return err
	}
	if m.Root == "" && isActive(ctx, swapUnit) {
		if err := systemctl(ctx, "stop", swapUnit); err != nil {
			return err
		}
	}
	return os.Rename(draft.Name(), path)
}
