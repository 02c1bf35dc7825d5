package sdk

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Timer is a schedule or a once timer that the node keeps for the instance.
type Timer struct {
	Name   string    `json:"name"`
	Kind   Kind      `json:"kind"`
	Path   string    `json:"path"` // empty for a schedule that runs a command
	NextAt time.Time `json:"next_at"`
}

// SetTimer asks for one tick to path at a time, replacing any once timer of
// that name. When it returns nil the timer is durable.
func (c *Client) SetTimer(ctx context.Context, name string, at time.Time, path string) error {
	in := map[string]string{"at": at.UTC().Format(time.RFC3339Nano), "path": path}
	if err := c.call(ctx, http.MethodPut, "/schedule/"+url.PathEscape(name), in, nil); err != nil {
		return fmt.Errorf("set timer %q: %w", name, err)
	}
	return nil
}

// DeleteTimer cancels a once timer.
func (c *Client) DeleteTimer(ctx context.Context, name string) error {
	if err := c.call(ctx, http.MethodDelete, "/schedule/"+url.PathEscape(name), nil, nil); err != nil {
		return fmt.Errorf("delete timer %q: %w", name, err)
	}
	return nil
}

// Timers lists the instance's timers.
func (c *Client) Timers(ctx context.Context) ([]Timer, error) {
	var timers []Timer
	if err := c.call(ctx, http.MethodGet, "/schedule", nil, &timers); err != nil {
		return nil, fmt.Errorf("list timers: %w", err)
	}
	return timers, nil
}
