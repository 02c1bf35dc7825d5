package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

const (
	recordFile   = "launch.json"
	recordFormat = 1
)

// containerRef identifies a container that the node has created.
type containerRef struct {
	ID          string `json:"id"`
	Fingerprint string `json:"fingerprint"`
}

// record has what the next node process needs to find a launch. It contains no secret.
type record struct {
	Format    int          `json:"format"`
	Label     runner.Label `json:"label"`
	Container containerRef `json:"container"`
	Port      int          `json:"port,omitzero"`
	HasTTY    bool         `json:"tty,omitzero"`    // HasTTY says that the server's output comes through a terminal.
	Group     cgroup.Group `json:"cgroup,omitzero"` // Group is the cgroup that the node created for the container, if any.
	Began     time.Time    `json:"began"`           // Output from before Began belongs to an earlier launch in the same container.

	// These are known once the container has started.
	IP     netip.Addr `json:"ip,omitzero"`
	Leader leader     `json:"leader,omitzero"`
}

func (r *Runner) makeDirs() error {
	return errors.Join(os.MkdirAll(r.path(launchesDir), 0o700), os.MkdirAll(r.path(keptDir), 0o700))
}

// save replaces a file atomically. It does not sync, because a reboot stops every container.
func save[T record | containerRef | addressees](path string, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// load returns the zero value for a file that is missing, or was left incomplete by a power cut.
func load[T record | containerRef | addressees](path string) (value T, _ error) {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !json.Valid(text):
		return value, nil
	case err == nil:
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// exchangeKept makes c the container that is kept for an instance's next wake, and
// returns the container that was kept before. A zero c means none.
func (r *Runner) exchangeKept(instance name.ID, c containerRef) (containerRef, error) {
	r.keeping.Lock()
	defer r.keeping.Unlock()
	path := r.path(keptDir, instance.String())
	had, err := load[containerRef](path)
	switch {
	case err != nil:
	case c.ID != "":
		err = save(path, c)
	case had.ID != "":
		err = os.Remove(path)
	}
	return had, err
}

// Forget removes the container that was kept for an instance. If the engine
// cannot do that now, the next node process removes it.
func (r *Runner) Forget(instance name.ID) error {
	had, err := r.exchangeKept(instance, containerRef{})
	_ = r.remove(had.ID)
	if r.hasProjects.Load() {
		r.sweepNetworks()
	}
	return err
}
