//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// writerTimeout is longer than a response waits for the bucket.
	writerTimeout = datadir.MaxStall + 2*time.Second
	writerPause   = 50 * time.Millisecond
	maxUpload     = 64 << 10
)

// write is a row or an upload that a tenant has acknowledged.
type write struct {
	tenant name.Instance
	line   string // as the app lists it
}

// writers keep sending numbered rows and uploads to every tenant through every edge.
type writers struct {
	numbers atomic.Int64
	client  *http.Client

	mu       sync.Mutex // guards the rest
	rows     []write
	uploads  []write
	failures map[string]int // by status and reason
}

func newWriters() *writers {
	return &writers{client: &http.Client{Timeout: writerTimeout, Transport: new(http.Transport)}, failures: make(map[string]int)}
}

// call returns the body of a response with status 200.
func (w *writers) call(ctx context.Context, method, edge, host, target string, body []byte) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+edge+target, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Host = host
	resp, err := w.client.Do(req)
	if err != nil {
		return "", errors.New("no answer")
	}
	text, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err != nil {
		return "", errors.New("cut short")
	}
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%d %s", resp.StatusCode, resp.Header.Get(proxy.ReasonHeader))
	}
	return string(text), nil
}

// keepWriting writes to one tenant through one edge until ctx ends.
func (w *writers) keepWriting(ctx context.Context, edge string, tenant types.Status) {
	for wait.For(ctx, writerPause) == nil {
		number := w.numbers.Add(1)
		method, target, line, list := http.MethodPost, fmt.Sprint("/?n=", number), fmt.Sprint(number), &w.rows
		var content []byte
		if number%4 == 0 {
			content = make([]byte, number*7919%maxUpload)
			_, _ = rand.Read(content) // It never fails.
			method, target, line, list = http.MethodPut, fmt.Sprint("/files/", number), fmt.Sprintf("%d %x", number, sha256.Sum256(content)), &w.uploads
		}
		_, err := w.call(context.WithoutCancel(ctx), method, edge, string(tenant.Hosts[0]), target, content)
		w.mu.Lock()
		if err == nil {
			*list = append(*list, write{tenant: tenant.Instance, line: line})
		} else {
			w.failures[err.Error()]++
		}
		w.mu.Unlock()
	}
}

// awaitEachServed returns once every tenant has acknowledged another row and another upload.
func (w *writers) awaitEachServed(ctx context.Context) error {
	w.mu.Lock()
	rows, uploads := len(w.rows), len(w.uploads)
	w.mu.Unlock()
	return await(ctx, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for tenant := range tenants {
			isOwn := func(x write) bool { return x.tenant == tenant }
			if !slices.ContainsFunc(w.rows[rows:], isOwn) || !slices.ContainsFunc(w.uploads[uploads:], isOwn) {
				return fmt.Errorf("%s takes no writes; the failures so far: %v", tenant, w.failures)
			}
		}
		return nil
	})
}

// audit checks that a tenant has each write that it has acknowledged, once. The writers must have stopped.
func (w *writers) audit(ctx context.Context, edge string, tenant types.Status) error {
	rows, rowsErr := w.call(ctx, http.MethodGet, edge, string(tenant.Hosts[0]), "/", nil)
	uploads, uploadsErr := w.call(ctx, http.MethodGet, edge, string(tenant.Hosts[0]), "/files", nil)
	if err := errors.Join(rowsErr, uploadsErr); err != nil {
		return fmt.Errorf("read %s: %w", tenant.Instance, err)
	}
	has := make(map[string]int)
	for _, line := range slices.Concat(strings.Fields(rows), strings.Split(uploads, "\n")) {
		has[line]++
	}
	var wrong []string
	for _, x := range slices.Concat(w.rows, w.uploads) {
		if x.tenant == tenant.Instance && has[x.line] != 1 {
			wrong = append(wrong, x.line)
		}
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%s has lost, damaged or doubled %d acknowledged writes, such as %q", tenant.Instance, len(wrong), wrong[:min(len(wrong), 5)])
	}
	return nil
}
