package launcher

import (
	"context"
	"net"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// noServer is a placeholder for the server of an app that has only workers and jobs.
// With it, such an app wakes, swaps and sleeps like any other.
type noServer struct{ label runner.Label }

func (n noServer) Label() runner.Label                             { return n.label }
func (noServer) Address() []string                                 { return nil }
func (noServer) Dial(context.Context) (net.Conn, error)            { return nil, runner.ErrNotListening }
func (noServer) DialPort(context.Context, int) (net.Conn, error)   { return nil, runner.ErrNotListening }
func (noServer) Usage() (runner.Usage, error)                      { return runner.Usage{}, nil }
func (noServer) Exited() <-chan struct{}                           { return nil }
func (noServer) Exit() runner.Exit                                 { return runner.Exit{} }
func (noServer) Gone() (bool, error)                               { return true, nil }
func (noServer) CopyOutput(func(time.Time, []string)) error        { return nil }
func (noServer) Stop(context.Context, string, time.Duration) error { return nil }
func (noServer) Remove() error                                     { return nil }
func (noServer) Freeze() error                                     { return nil }
func (noServer) Thaw() error                                       { return nil }
