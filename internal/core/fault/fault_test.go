package fault_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
)

func TestKindIsThatOfTheOutermostMark(t *testing.T) {
	missing := fault.NotFound.Errorf("no such app")
	for _, tt := range []struct {
		name string
		err  error
		want fault.Kind
	}{
		{"nil", nil, fault.Internal},
		{"unmarked", io.EOF, fault.Internal},
		{"marked", missing, fault.NotFound},
		{"wrapped", fmt.Errorf("deploy: %w", missing), fault.NotFound},
		{"joined", errors.Join(io.EOF, missing), fault.NotFound},
		{"marked again", fault.Conflict.Errorf("deploy: %w", missing), fault.Conflict},
	} {
		if got := fault.KindOf(tt.err); got != tt.want {
			t.Errorf("%s: got kind %d, want %d", tt.name, got, tt.want)
		}
	}
}

func TestMarkKeepsTextAndCause(t *testing.T) {
	err := fault.Invalid.Errorf("read %s: %w", "bundle", io.EOF)
	if got, want := err.Error(), "read bundle: EOF"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !errors.Is(err, io.EOF) {
		t.Errorf("%v does not wrap its cause", err)
	}
}
