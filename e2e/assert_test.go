package e2e

import (
	"testing"
	"time"
)

// waitTimeout bounds every wait. It is far beyond what a loaded machine needs.
const waitTimeout = 90 * time.Second

func atLeast(t *testing.T, what string, got, least time.Duration) {
	t.Helper()
	if got < least {
		t.Errorf("%s: got %v, want at least %v", what, got, least)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	within(t, waitTimeout, what, holds)
}

func within(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// background starts f, and returns a function that waits for its result.
func background[T any](f func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return func() T { return <-result }
}
