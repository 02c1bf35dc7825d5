package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Machine is where a service is installed.
type Machine struct {
	// Root, unless empty, is the top directory of a system that is not running, such as an image.
	Root string
}

// Path returns the path at which this process finds one of the machine's files.
func (m Machine) Path(path string) string { return filepath.Join(m.Root, path) }

// Check returns an error if a service cannot be installed on the machine.
func (m Machine) Check() error {
	if m.Root != "" {
		return nil
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return errors.New("this machine does not run systemd: have its own service manager run `torpor serve --config FILE`; " +
			"`torpor install --print` shows that file")
	}
	if os.Geteuid() != 0 {
		return errors.New("only root can install a service: use sudo, or see what it would write with --print")
	}
	return nil
}

// AllowsSubgroup reports whether the machine is known to have a systemd that can start a process below its service's
// cgroup. Otherwise each restart of the node has to reset the apps' cgroups, with [ReopenCommand].
func (m Machine) AllowsSubgroup(ctx context.Context) bool {
	const first = 254
	var version int
	if m.Root == "" {
		said, _ := exec.CommandContext(ctx, "systemctl", "--version").Output() // After an error the version stays unknown.
		_, _ = fmt.Sscanf(string(said), "systemd %d", &version)
	}
	return version >= first
}

// Write replaces a file atomically. An existing file keeps its mode. If path is
// a symbolic link, its target is replaced.
func (m Machine) Write(path, text string) error {
	path, mode := m.Path(path), fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		mode = info.Mode().Perm()
	} else if err == nil {
		return fmt.Errorf("%s is not a file: if the service is masked, run `systemctl unmask torpor`", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".torpor-")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(text)
	if err = errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(draft.Name()))
	}
	return fstree.SyncDir(filepath.Dir(path))
}

// InstalledConfig returns the path of the config that the machine's unit names.
func (m Machine) InstalledConfig() (string, error) {
	text, err := os.ReadFile(m.Path(UnitPath))
	if err != nil {
		return "", fmt.Errorf("find the installed service: %w", err)
	}
	config, ok := configOf(string(text))
	if !ok {
		return "", fmt.Errorf("%s is not a unit that `torpor install` wrote", m.Path(UnitPath))
	}
	return config, nil
}

// RemoveSockets stops and deletes the installed socket units that differ from the wanted
// units. A running node has its own descriptors, and keeps listening.
func (m Machine) RemoveSockets(ctx context.Context, wanted []File) error {
	for _, name := range socketNames {
		path := socketPath(name)
		text, err := os.ReadFile(m.Path(path))
		if errors.Is(err, fs.ErrNotExist) || slices.Contains(wanted, File{Path: path, Text: string(text)}) {
			continue
		}
		if m.Root == "" && isActive(ctx, socketUnit(name)) {
			if err := systemctl(ctx, "stop", socketUnit(name)); err != nil {
				return err
			}
		}
		if err := os.Remove(m.Path(path)); err != nil {
			return err
		}
	}
	return nil
}

// Reread has systemd read the units again.
func (m Machine) Reread(ctx context.Context) error {
	if m.Root != "" {
		return nil
	}
	return systemctl(ctx, "daemon-reload")
}

// OwnsSockets reports whether systemd has opened all of a unit's sockets. systemd
// cannot open a socket while the node itself has that port.
func OwnsSockets(ctx context.Context, u *Unit) bool {
	return !slices.ContainsFunc(u.sockets, func(s Socket) bool { return !isActive(ctx, socketUnit(s.name)) })
}

func isActive(ctx context.Context, unit string) bool { return systemctl(ctx, "is-active", unit) == nil }

// Enable has the service start with the machine.
func (m Machine) Enable(ctx context.Context) error {
	if m.Root != "" {
		return systemctl(ctx, "--root", m.Root, "enable", unitName)
	}
	return systemctl(ctx, "enable", unitName)
}

// Start returns once the service is ready. If it is running, it is upgraded in place.
func Start(ctx context.Context) error {
	if err := systemctl(ctx, "reload-or-restart", unitName); err != nil {
		return fmt.Errorf("%w\n`journalctl -u torpor` has the node's own words, and `torpor doctor` checks the machine", err)
	}
	return nil
}

func systemctl(ctx context.Context, args ...string) error { return run(ctx, "systemctl", args...) }

func run(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}
