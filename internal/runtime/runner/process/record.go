package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

const (
	recordFile   = "launch.json"
	recordFormat = 1
)

// record has what the next node process needs to find a launch. It is appended to its
// file before the spawn, and again, with the leader, after the spawn. It is never synced,
// because it is useless after a reboot. It contains no secret.
type record struct {
	Format int             `json:"format"`
	Label  runner.Label    `json:"label"`
	UID    int             `json:"uid"`
	Listen manifest.Listen `json:"listen,omitzero"`
	Port   int             `json:"port,omitzero"`
	Socket string          `json:"socket,omitzero"`
	Inode  uint64          `json:"inode,omitzero"` // Inode identifies a listener that the node made.
	// Guarded means that the launch, and any listener that the node made, has had a port guard from the start.
	Guarded    bool     `json:"guarded,omitzero"`
	Leader     identity `json:"leader,omitzero"`
	cgroup.Box          // zero without cgroups
}

// identity distinguishes a process from a later process with the same ID.
type identity struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // Start is the start time, in the system's own unit.
}

// errNoRecord means that the launch was never spawned.
var errNoRecord = errors.New("no record")

func (r record) appendTo(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(r), f.Close())
}

// readRecord returns the last complete record in a file.
func readRecord(path string) (record, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return record{}, err
	}
	var last record
	for dec := json.NewDecoder(bytes.NewReader(data)); ; {
		var r record
		switch err := dec.Decode(&r); {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			if last.Format == 0 {
				return record{}, errNoRecord
			}
			return last, nil
		case err != nil:
			return record{}, fmt.Errorf("read %s: %w", path, err)
		case r.Format != recordFormat:
			return record{}, fmt.Errorf("read %s: its format is %d and this torpor reads %d: run the torpor that wrote it",
				path, r.Format, recordFormat)
		}
		last = r
	}
}
