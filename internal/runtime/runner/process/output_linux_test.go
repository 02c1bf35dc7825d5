package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
)

const testLogLimit = 4 << 20

func withStandby(t *testing.T) *runnertest.Suite {
	return runnertest.New(t, openerWith(Config{NoCgroups: true, Standby: true, LogLimit: testLogLimit}))
}

// spooled returns how many bytes have ever reached a launch's spool, and how many of those are on disk.
func spooled(s *runnertest.Suite, l runner.Launch) (total, onDisk int64) {
	var stat syscall.Stat_t
	s.Check(syscall.Stat(l.(*launch).file(outputFile), &stat))
	return stat.Size, stat.Blocks * 512
}

// stopReading does to a runner's pipes what the end of its process would, and returns the way to end its standby's wait.
func stopReading(s *runnertest.Suite) (tellStandby func()) {
	r := s.Runner.(*Runner)
	for _, l := range r.live.of(nil) {
		s.Check(l.spool.Close())
	}
	return r.standby.close
}

func TestFloodWaitsForTheNodeAndLosesNothing(t *testing.T) {
	s := withStandby(t)
	const lines = 16 << 10
	l := s.Start(s.Spec(fmt.Sprintf(`i=0; while [ $((i += 1)) -le %d ]; do printf '%%01023d\n' $i; done`, lines), ""))
	var got int
	s.Await("the last line", func() bool {
		if _, onDisk := spooled(s, l); onDisk > testLogLimit/2 {
			t.Fatalf("%d bytes of output are waiting on disk", onDisk)
		}
		// The launch is given time to run ahead, if it can.
		time.Sleep(30 * time.Millisecond)
		s.Check(l.CopyOutput(func(_ time.Time, batch []string) {
			for _, line := range batch {
				got++
				if number, _ := strconv.Atoi(line); number != got {
					t.Fatalf("line %d has the number %d", got, number)
				}
			}
		}))
		return got == lines
	})
}

func TestOutputThatNobodyDrainsStopsAtItsShare(t *testing.T) {
	for _, node := range []string{"running", "gone"} {
		s := withStandby(t)
		l := s.Start(s.Spec("exec yes", ""))
		if node == "gone" {
			stopReading(s)()
		}
		s.Await("a full spool", func() bool {
			total, _ := spooled(s, l)
			return total >= testLogLimit/4
		})
		time.Sleep(200 * time.Millisecond) // Unchecked, it would print hundreds of megabytes.
		if total, _ := spooled(s, l); total > testLogLimit/2 {
			t.Errorf("with the node %s, %d bytes of output are waiting", node, total)
		}
		s.Check(l.Stop(t.Context(), "KILL", 0))
	}
}

func TestOutputIsKeptWhileNoNodeRuns(t *testing.T) {
	s := withStandby(t)
	goOn := filepath.Join(t.TempDir(), "go")
	wait := fmt.Sprintf("until [ -e %s ]; do sleep 0.01; done; ", goOn)
	brief := s.Start(s.Spec(wait+"echo last words", ""))
	// Enough launches come and go for the standby's socket to be tidied.
	for range maxMessages + 1 {
		_, err := runner.Run(t.Context(), s.Runner, s.Spec(":", ""), func(time.Time, []string) {})
		s.Check(err)
	}
	wordy := s.Start(s.Spec(wait+"yes | head -n 200000; echo more than a pipe holds", ""))
	standby := s.Runner.(*Runner).standby
	tellStandby := stopReading(s)
	s.Check(os.WriteFile(goOn, nil, 0o600))
	<-brief.Exited()
	tellStandby()
	<-wordy.Exited()
	<-standby.exited
	for _, l := range s.TakeOver() {
		if l.Label().ID == brief.Label().ID {
			s.AwaitLine(l, "last words")
		} else {
			s.AwaitLine(l, "more than a pipe holds")
		}
		s.Check(l.Remove())
	}
}

func TestOutputCopierExitsOnceANodeReadsAgain(t *testing.T) {
	s := withStandby(t)
	s.Start(s.Spec("exec sleep 60", ""))
	standby := s.Runner.(*Runner).standby
	stopReading(s)()
	l := s.TakeOver()[0]
	<-standby.exited
	if gone, _ := l.Gone(); gone {
		t.Error("the output copier stayed for as long as the launch")
	}
	s.Check(l.Stop(t.Context(), "KILL", 0))
	s.Check(l.Remove())
}

func TestBurstFromAWriterThatDoesNotBlockIsKeptWhole(t *testing.T) {
	const burst = 512 << 10
	s := withStandby(t)
	l := s.Start(s.Spec(fmt.Sprintf("exec dd if=/dev/zero bs=%d count=1 oflag=nonblock status=none", burst), ""))
	<-l.Exited()
	if !l.Exit().OK() {
		t.Errorf("the writer %s", l.Exit())
	}
	s.Await("all of it in the spool", func() bool {
		total, _ := spooled(s, l)
		return total == burst
	})
}

func TestWriterThatTurnsBlockingOffIsSlowedAllTheSame(t *testing.T) {
	s := withStandby(t)
	const isBlocking = `[ $(( $(sed -n 's/^flags:[^0-9]*//p' /proc/$$/fdinfo/2) & 04000 )) = 0 ]`
	l := s.Start(s.Spec("echo first | dd oflag=nonblock status=none; until "+isBlocking+"; do sleep 0.01; done; exec yes", ""))
	s.Await("a full spool", func() bool {
		total, _ := spooled(s, l)
		return total >= testLogLimit/4
	})
	s.Check(l.Stop(t.Context(), "KILL", 0))
}
