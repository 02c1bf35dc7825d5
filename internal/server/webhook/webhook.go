// Package webhook posts the events that need a person's attention, signed as
// the Standard Webhooks specification says.
//
// The journal is its queue. So a receiver that is slow or down costs the node
// nothing, and a restart loses nothing.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	reader      = "webhook"
	postTimeout = 15 * time.Second
	// After each failure the pause doubles, from minRetry up to maxRetry. An event
	// is given up once it is maxAge old.
	minRetry = time.Second
	maxRetry = 5 * time.Minute
	maxAge   = 24 * time.Hour
	// The bookmark is saved after each page of events that had a delivery, and
	// otherwise after every bookmarkEvery events.
	bookmarkEvery = 10_000
	minSecret     = 16
)

// Journal is the part of [journal.Journal] that has the events.
type Journal interface {
	EventPage(context.Context, journal.Query, journal.Cursor) (journal.Page, error)
	Bookmark(ctx context.Context, reader string) (journal.Cursor, error)
	SetBookmark(ctx context.Context, reader string, c journal.Cursor) error
}

// Hook is one receiver.
type Hook struct {
	url    string
	key    []byte
	client *http.Client
}

// New checks a receiver's address and secret. It contacts nothing. Its errors
// quote neither, because an address may contain a secret too.
func New(address, secret string) (*Hook, error) {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fault.Invalid.Errorf("--webhook is not an address: write it as https://example.com/hook")
	}
	key := []byte(strings.TrimSpace(secret))
	if encoded, isStandard := bytes.CutPrefix(key, []byte("whsec_")); isStandard {
		var err error
		if key, err = base64.StdEncoding.AppendDecode(nil, encoded); err != nil {
			return nil, fault.Invalid.Errorf("--webhook-secret-file: what follows whsec_ is not base64")
		}
	}
	if len(key) < minSecret {
		return nil, fault.Invalid.Errorf("--webhook-secret-file has fewer than %d bytes of secret: `openssl rand -hex 32` makes one", minSecret)
	}
	stayPut := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Hook{url: address, key: key, client: &http.Client{Timeout: postTimeout, CheckRedirect: stayPut}}, nil
}

// Message is the body of a post.
type Message struct {
	Type      string        `json:"type"`
	Timestamp time.Time     `json:"timestamp"`
	Text      string        `json:"text"` // a sentence, for a chat
	Data      journal.Event `json:"data"`
}

// messageFor returns the message for an event, or nil if the event needs no attention.
func messageFor(e journal.Event) *Message {
	m := &Message{Timestamp: e.At, Data: e}
	switch {
	case e.Kind == lifecycle.Halted:
		m.Type, m.Text = "rollout.halted", fmt.Sprintf("A change is halted, as %s failed on %s: %s", e.Release, e.Instance, e.Detail)
	case e.Kind == lifecycle.WentDown:
		m.Type, m.Text = "instance.down", fmt.Sprintf("%s is down: %s", e.Instance, e.Detail)
	case e.Kind == lifecycle.Ticked && e.Outcome != journal.Done:
		m.Type, m.Text = "tick.failed", fmt.Sprintf("A timer of %s did not succeed: %s", e.Instance, e.Detail)
	case e.Kind == lifecycle.Troubled:
		m.Type, m.Text = "replication.failed", fmt.Sprintf("The bucket's copy of %s is in trouble: %s", e.Instance, e.Detail)
	case e.Kind == lifecycle.SetAside:
		m.Type, m.Text = "data.set_aside", fmt.Sprintf("Data of %s has been set aside: %s", e.Instance, e.Detail)
	default:
		return nil
	}
	m.Text = chatMarkup.Replace(m.Text)
	return m
}

// chatMarkup escapes text from an app, so that a chat service does not turn it into a link or a mention.
var chatMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Run posts a node's events in order, each at least once, until ctx ends.
func (h *Hook) Run(ctx context.Context, j Journal, node string, log *slog.Logger) {
	for ctx.Err() == nil {
		err := h.follow(ctx, j, node, log)
		if ctx.Err() == nil {
			log.Warn("webhooks are delayed by an error", "error", err)
			_ = wait.For(ctx, time.Minute) // The loop looks at ctx.
		}
	}
}

func (h *Hook) follow(ctx context.Context, j Journal, node string, log *slog.Logger) error {
	at, err := j.Bookmark(ctx, reader)
	for marked := at; err == nil; {
		var page journal.Page
		if page, err = j.EventPage(ctx, journal.Query{Follow: true}, at); err != nil {
			break
		}
		delivered := false
		for _, e := range page.Events {
			e.Node = node
			if m := messageFor(e); m != nil {
				delivered = true
				h.deliver(ctx, m, log)
			}
		}
		at, err = page.Next, context.Cause(ctx)
		if err == nil && (delivered || at.After-marked.After >= bookmarkEvery) {
			marked, err = at, j.SetBookmark(ctx, reader, at)
		}
	}
	return err
}

var (
	errRefused = errors.New("it was refused")
	errTooOld  = errors.New("the event was too old by the time it could be sent")
)

// deliver posts a message until the receiver accepts or refuses it, the message is too old, or ctx ends.
func (h *Hook) deliver(ctx context.Context, m *Message, log *slog.Logger) {
	body, err := json.Marshal(m)
	err = cmp.Or(err, errTooOld)
	for pause := minRetry; ctx.Err() == nil && time.Since(m.Timestamp) < maxAge; pause = backoff.Next(pause, minRetry, maxRetry) {
		if err = h.post(ctx, body); err == nil {
			return
		}
		if errors.Is(err, errRefused) {
			break
		}
		if pause == minRetry && ctx.Err() == nil {
			log.Warn("a webhook has failed, and is tried again", "type", m.Type, "error", err)
		}
		_ = wait.For(ctx, pause) // The loop looks at ctx.
	}
	if ctx.Err() == nil {
		log.Warn("a webhook could not be delivered, and was dropped", "type", m.Type, "instance", m.Data.Instance, "error", err)
	}
}

func (h *Hook) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	id, now := fmt.Sprintf("msg_%.16x", sha256.Sum256(body)), strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, h.key)
	mac.Write(append([]byte(id+"."+now+"."), body...))
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"torpor"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	resp, err := h.client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // Drop the outer error, which quotes the address.
	}
	_ = resp.Body.Close() // Only the status counts.
	switch status := resp.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return fmt.Errorf("the receiver answered %d", status)
	}
	return fmt.Errorf("%w with the status %d", errRefused, resp.StatusCode)
}
