package sdk

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func listen(t *testing.T) net.Listener {
	l, err := Listen()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { equal(t, "Close", l.Close(), nil) })
	return l
}

func TestListenUsesTheSocketOrElseThePort(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, value := range map[string]string{"HOST": "", "PORT": "0", "SOCKET": "", "LISTEN_FDS": "1", "LISTEN_PID": "0"} {
		t.Setenv(name, value)
	}
	equal(t, "host", listen(t).Addr().(*net.TCPAddr).IP.String(), "127.0.0.1")
	t.Setenv("SOCKET", "app")
	equal(t, "socket", listen(t).Addr().String(), "app")
}

func TestListenTakesAnInheritedDescriptor(t *testing.T) {
	if want := os.Getenv("INHERITED_ADDRESS"); want != "" { // This is the child.
		t.Setenv("LISTEN_PID", strconv.Itoa(os.Getpid()))
		equal(t, "address", listen(t).Addr().String(), want)
		return
	}
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	f, err := l.File()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "LISTEN_FDS=1", "INHERITED_ADDRESS="+l.Addr().String())
	child.ExtraFiles = []*os.File{f}
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestSDKNeedsOnlyTheStandardLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}").Output()
	equal(t, "go list", err, nil)
	equal(t, "packages", strings.Fields(string(out)), []string{"github.com/torpor-host/torpor/sdk"})
}
