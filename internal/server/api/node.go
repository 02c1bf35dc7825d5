package api

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/pushes"
	"github.com/torpor-host/torpor/internal/server/quiesce"
)

// Node is the process that serves the API.
type Node interface {
	// Upgrade returns once a new process serves in its place.
	Upgrade(ctx context.Context, by auth.Caller, u types.Upgrade) (types.Upgraded, error)
	// DeployPush deploys the files of a git push through api, and writes its progress to say in whole lines.
	DeployPush(ctx context.Context, api http.Handler, c pushes.Checkout, say io.Writer) error
	// Addr returns the TCP address of the edge's listener for plain HTTP.
	Addr() net.Addr
	// ConsoleURL returns the scheme and host at which a browser reaches the console, or "" if no browser can.
	ConsoleURL() string
	// Recovery asks the bucket whether the node could be rebuilt from it.
	Recovery(ctx context.Context, tryWrite bool) types.Recovery
	// ExportRecoveryKey returns the key that is needed to rebuild the node from its bucket.
	ExportRecoveryKey(context.Context, types.KeyRequest) (types.RecoveryKey, error)
	// CertificateFailures returns the failed orders for these hosts' certificates.
	CertificateFailures([]name.Host) []types.CertificateFailure
	// RetryCertificate orders a host's certificate now, and waits for the outcome.
	RetryCertificate(context.Context, name.Host) (types.Certificate, error)
	// ServeMetrics answers a scrape, or returns why it cannot.
	ServeMetrics(http.ResponseWriter, *http.Request) error
}

func (s server) postUpgrade(out *reply, in *request) error {
	upgrade, err := decode[types.Upgrade](in, maxBody)
	if err != nil {
		return err
	}
	quiesce.StepAside(in.Context())
	upgraded, err := s.node.Upgrade(in.Context(), in.caller, upgrade)
	return sendResult(out, upgraded, err)
}

func (s server) getBackup(out *reply, in *request) error {
	s.record(in, auth.ActBackup, 0, "asked for a backup")
	return sendArchive(out, func(w io.Writer) error { return s.control.Nodes.Backup(in.Context(), w) })
}

func sendArchive(out *reply, write func(io.Writer) error) error {
	archive := &download{reply: out, contentType: archiveType}
	err := write(archive)
	if err != nil && archive.begun {
		out.w.Header().Set(types.ErrorTrailer, human.Printable(err.Error()))
		return nil
	}
	return err
}

// download sends the response's header only with the first byte. An error
// before then can still be an ordinary error response.
type download struct {
	*reply
	contentType string
	begun       bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Trailer", types.ErrorTrailer)
		d.begin(http.StatusOK, d.contentType)
	}
	return d.w.Write(p)
}

func (s server) postRotation(out *reply, in *request) error {
	rotation, err := decode[types.Rotation](in, maxBody)
	if err != nil {
		return err
	}
	rotated, err := s.control.Nodes.RotateKeys(in.Context(), rotation)
	if err == nil {
		s.record(in, auth.ActKeys, 0, "rotated the keys")
	}
	return sendResult(out, rotated, err)
}
