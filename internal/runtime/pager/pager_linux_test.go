package pager

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/sys/memory"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/swapfile"
)

const (
	childVariable = "PAGER_TEST_CHILD"
	// The child has heapPages pages, and each request touches one in every stride.
	heapPages, stride = 16384, 16
	workingPages      = heapPages / stride
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
	} else if err := serve(); err != nil {
		panic(err)
	}
}

// serve answers each line with the faults that it took for its working set. It fails if a page has changed.
func serve() error {
	runtime.LockOSThread()
	debug.SetGCPercent(-1)
	size := int(memory.PageSize)
	heap, err := unix.Mmap(-1, 0, heapPages*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	_ = unix.Madvise(heap, unix.MADV_NOHUGEPAGE) // The kernel may have no huge pages.
	for n := range heapPages {
		heap[n*size] = byte(n%251 + 1)
	}
	if os.Getenv(childVariable) == "locked" {
		err = unix.Mlock(heap)
	}
	for requests := bufio.NewScanner(os.Stdin); err == nil && requests.Scan(); {
		var before, after unix.Rusage
		err = unix.Getrusage(unix.RUSAGE_THREAD, &before)
		for n := 0; n < heapPages; n += stride {
			if heap[n*size] != byte(n%251+1) {
				return fmt.Errorf("page %d has changed", n)
			}
		}
		err = errors.Join(err, unix.Getrusage(unix.RUSAGE_THREAD, &after))
		fmt.Println(after.Majflt + after.Minflt - before.Majflt - before.Minflt)
	}
	return err
}

// child is a launch that does nothing between requests, and so need not be frozen.
type child struct {
	*Pager
	t        *testing.T
	pid      int
	requests io.Writer
	answers  io.Reader
}

func (c *child) Members() ([]int, error) { return []int{c.pid}, nil }
func (*child) Account() cgroup.Account   { return cgroup.Account{} }

func startChild(t *testing.T, kind string) *child {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+kind), os.Stderr
	requests, errIn := cmd.StdinPipe()
	answers, errOut := cmd.StdoutPipe()
	check.OK(t, errors.Join(errIn, errOut, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.
	c := &child{t: t, pid: cmd.Process.Pid, requests: requests, answers: answers}
	c.Pager = New(c, t.TempDir())
	c.isSlow = func(time.Duration, int) bool { return false }
	c.request()
	return c
}

func (c *child) request() (faults int) {
	c.t.Helper()
	_, errAsk := fmt.Fprintln(c.requests)
	_, errAnswer := fmt.Fscanln(c.answers, &faults)
	check.OK(c.t, errors.Join(errAsk, errAnswer))
	return faults
}

func (c *child) pageOut() Outcome {
	c.t.Helper()
	outcome, err := c.PageOut(c.t.Context())
	check.OK(c.t, err)
	return outcome
}

// learn takes the child through its first page-out and wake.
func (c *child) learn() {
	c.t.Helper()
	check.Equal(c.t, "the first page-out", c.pageOut(), Outcome{Unlearned: true})
	c.Prefetch()
	c.expect("faults with nothing to prefetch", c.request(), workingPages, 2*workingPages)
}

func (c *child) expect(what string, got, least, most int) {
	c.t.Helper()
	if got < least || got > most {
		c.t.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func (c *child) residentPages() int {
	resident, _ := memory.Process(c.pid).Private()
	return int(resident / memory.PageSize)
}

func TestPaging(t *testing.T) {
	swap := swapfile.ForTest(t, 256<<20)
	const few = workingPages / 4
	t.Run("the working set comes back with no fault, and the rest stays out", func(t *testing.T) {
		c := startChild(t, "plain")
		c.learn()
		check.Equal(t, "a later page-out", c.pageOut(), Outcome{})
		c.expect("pages left", c.residentPages(), 0, few)

		c.Pager = New(c, string(c.sets)) // A later node process knows the set too.
		c.Prefetch()
		c.expect("faults", c.request(), 0, few)
		c.expect("pages brought back", c.residentPages(), workingPages, 2*workingPages)
	})
	t.Run("on a slow disk the working set stays, until the disk is found fast", func(t *testing.T) {
		c := startChild(t, "plain")
		c.isSlow = func(time.Duration, int) bool { return true }
		c.learn()
		for range 2 {
			check.Contains(t, c.pageOut().Note, "stay in memory")
			c.expect("pages left", c.residentPages(), workingPages, 2*workingPages)
			c.Prefetch()
			c.expect("faults", c.request(), 0, few)
		}
		c.Pager = New(c, string(c.sets))
		c.isSlow = func(time.Duration, int) bool { return false }
		check.Contains(t, c.pageOut().Note, "stay in memory") // A later node process does not time the disk again.
		c.timing.At = c.timing.At.Add(-retimeAfter)
		check.Equal(t, "a page-out much later", c.pageOut(), Outcome{})
		c.expect("pages left then", c.residentPages(), 0, few)
	})
	t.Run("a cancelled page-out stops, and its wake is not recorded", func(t *testing.T) {
		c := startChild(t, "plain")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := c.PageOut(ctx)
		check.Equal(t, "cancelled", errors.Is(err, context.Canceled), true)
		c.expect("pages left", c.residentPages(), heapPages, 2*heapPages)
		c.Prefetch()
		c.learn()
	})
	t.Run("locked memory is reported", func(t *testing.T) {
		_, err := startChild(t, "locked").PageOut(t.Context())
		check.Contains(t, fmt.Sprint(err), "may be locked")
	})
	t.Run("swap that is full or off is reported, and loses nothing", func(t *testing.T) {
		c := startChild(t, "plain")
		for size, want := range map[int64]error{32 << 20: ErrSwapFull, 0: ErrNoSwap} {
			check.OK(t, swap.Resize(size))
			require.Part(t, memory.Read().Swap <= size, "a machine with no swap of its own")
			_, err := c.PageOut(t.Context())
			check.Equal(t, "the error", err, want)
			c.request()
		}
	})
	t.Run("memory that a resize of swap has brought back is noticed", func(t *testing.T) {
		check.OK(t, swap.Resize(256<<20))
		c := startChild(t, "plain")
		c.pageOut()
		check.Equal(t, "in swap", c.IsInSwap(), true)
		check.OK(t, swap.Resize(256<<20))
		check.Equal(t, "in swap after the resize", c.IsInSwap(), false)
	})
}
