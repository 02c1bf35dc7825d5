package api

import (
	"context"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/quiesce"
)

// Node is the process that serves the API.
type Node interface {
	// Upgrade returns once a new process serves in its place.
	Upgrade(ctx context.Context, by control.Caller, u Upgrade) (Upgraded, error)
	// ConsoleURL returns the scheme and host at which a browser reaches the console, or "" if none can.
	ConsoleURL() string
	// Recovery asks the bucket whether the node could be rebuilt from it.
	Recovery(ctx context.Context, tryWrite bool) Recovery
	// ExportRecoveryKey returns the key that such a rebuild needs.
	ExportRecoveryKey(context.Context, KeyRequest) (RecoveryKey, error)
	// ServeMetrics answers a scrape, or returns why it cannot.
	ServeMetrics(http.ResponseWriter, *http.Request) error
}

// Upgrade asks a node to hand over to the binary that is now on disk.
type Upgrade struct {
	// Timeout bounds the new binary's check and the wait for calls under way, such as a build or an exec.
	Timeout manifest.Duration `json:"timeout,omitzero"`
	// Force ends those calls.
	Force bool `json:"force,omitzero"`
}

// Upgraded is the result of an [Upgrade].
type Upgraded struct {
	From    string `json:"from"`
	Version string `json:"version"`
	PID     int    `json:"pid"`
}

func (s server) postUpgrade(out *reply, in *request) error {
	upgrade, err := decode[Upgrade](in, maxBody)
	if err != nil {
		return err
	}
	quiesce.StepAside(in.Context())
	upgraded, err := s.node.Upgrade(in.Context(), in.caller, upgrade)
	return sendResult(out, upgraded, err)
}

// ErrorTrailer follows an archive that failed after it had begun, and says why. That is then unfinished.
const ErrorTrailer = "Torpor-Error"

func (s server) getBackup(out *reply, in *request) error {
	s.record(in, control.ActBackup, 0, "asked for a backup")
	return sendArchive(out, func(w io.Writer) error { return s.control.Backup(in.Context(), w) })
}

func sendArchive(out *reply, write func(io.Writer) error) error {
	archive := &download{reply: out, contentType: archiveType}
	err := write(archive)
	if err != nil && archive.begun {
		out.w.Header().Set(ErrorTrailer, human.Printable(err.Error()))
		return nil
	}
	return err
}

// download begins its response with its first byte, so that an error before then is an ordinary one.
type download struct {
	*reply
	contentType string
	begun       bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Trailer", ErrorTrailer)
		d.begin(http.StatusOK, d.contentType)
	}
	return d.w.Write(p)
}

func (s server) postRotation(out *reply, in *request) error {
	rotation, err := decode[control.Rotation](in, maxBody)
	if err != nil {
		return err
	}
	rotated, err := s.control.RotateKeys(in.Context(), rotation)
	if err == nil {
		s.record(in, control.ActKeys, 0, "rotated the keys")
	}
	return sendResult(out, rotated, err)
}
