package browser

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestBrowserRunsUnderTheFilter(t *testing.T) {
	require.Slow(t)
	require.Part(t, Installed(), "Chromium")
	own := filtersOf(t, os.Getpid())
	b, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if its := filtersOf(t, chromedp.FromContext(b.tab).Browser.Process().Pid); its != own+1 {
		t.Errorf("it has %d seccomp filters, and the test has %d", its, own)
	}
}

func filtersOf(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	line := regexp.MustCompile(`Seccomp_filters:\s*(\d+)`).FindSubmatch(status)
	require.Part(t, line != nil, "Linux 5.9")
	count, err := strconv.Atoi(string(line[1]))
	if err != nil {
		t.Fatal(err)
	}
	return count
}
