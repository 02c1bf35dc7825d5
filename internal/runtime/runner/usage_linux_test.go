package runner_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

func TestWorkCountsWhatAChildHasDoneOnceItIsReaped(t *testing.T) {
	self := []int{os.Getpid()}
	before := runner.WorkOf(self)
	script := `head -c 3000000 /dev/zero > "$0"; i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done`
	if err := exec.CommandContext(t.Context(), "/bin/sh", "-c", script, filepath.Join(t.TempDir(), "file")).Run(); err != nil {
		t.Fatal(err)
	}
	if after := runner.WorkOf(self); after.CPU <= before.CPU || after.IO-before.IO < 3000000 {
		t.Errorf("it went from %+v to %+v", before, after)
	}
}
