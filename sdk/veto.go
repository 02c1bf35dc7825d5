package sdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	vetoTTL     = 30 * time.Second
	vetoRenewal = 5 * time.Second
)

// ErrVetoLost is why [Client.WhileBusy] cancels its work: the veto expired
// before it could be renewed, so the instance may be put to sleep.
var ErrVetoLost = errors.New("the veto on sleep could not be renewed")

// SetVeto keeps the instance awake until ttl has passed, the veto is deleted
// or the launch ends. Setting it again renews it.
func (c *Client) SetVeto(ctx context.Context, name string, ttl time.Duration) error {
	if err := c.call(ctx, http.MethodPut, "/busy/"+url.PathEscape(name), map[string]string{"ttl": ttl.String()}, nil); err != nil {
		return fmt.Errorf("set veto %q: %w", name, err)
	}
	return nil
}

// DeleteVeto ends a veto.
func (c *Client) DeleteVeto(ctx context.Context, name string) error {
	if err := c.call(ctx, http.MethodDelete, "/busy/"+url.PathEscape(name), nil, nil); err != nil {
		return fmt.Errorf("delete veto %q: %w", name, err)
	}
	return nil
}

// WhileBusy holds a veto until work returns, and returns work's error. It does
// not run work if the veto is refused. If renewals fail for 30 seconds, work's
// context is cancelled with the cause [ErrVetoLost].
//
// Calls that overlap need different names.
func (c *Client) WhileBusy(ctx context.Context, name string, work func(context.Context) error) error {
	expires := time.Now().Add(vetoTTL)
	if err := c.SetVeto(ctx, name, vetoTTL); err != nil {
		return err
	}
	// Cancelled work still needs the veto while it winds down.
	lasting := context.WithoutCancel(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expiry := time.AfterFunc(time.Until(expires), func() { cancel(ErrVetoLost) })

	finished := make(chan struct{})
	var renewer sync.WaitGroup
	renewer.Go(func() { c.renew(lasting, name, expiry, finished) })
	defer func() {
		close(finished)
		renewer.Wait() // A late renewal would bring the veto back.
		expiry.Stop()
		_ = c.DeleteVeto(lasting, name) // It expires anyway, and the work did not fail.
	}()
	return work(ctx)
}

// renew sets the veto again until finished closes, and puts off expiry each
// time that succeeds.
func (c *Client) renew(ctx context.Context, name string, expiry *time.Timer, finished <-chan struct{}) {
	for {
		select {
		case <-finished:
			return
		case <-time.After(vetoRenewal):
		}
		expires := time.Now().Add(vetoTTL)
		if c.SetVeto(ctx, name, vetoTTL) == nil {
			expiry.Reset(time.Until(expires))
		}
	}
}
