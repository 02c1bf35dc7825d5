//go:build linux

package main

import (
	"os/exec"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestMain(m *testing.M) {
	becomeHub()
	m.Run()
}

func TestAMinuteOfFaultsLosesNoAcknowledgedWrite(t *testing.T) {
	require.Slow(t)
	require.Root(t)
	for _, program := range []string{"etcd", "ip", "nsenter"} {
		_, err := exec.LookPath(program)
		require.Part(t, err == nil, program)
	}
	if err := run(t.Context(), options{length: time.Minute, seed: 1}, t.Output()); err != nil {
		t.Fatal(err)
	}
}
