package systemd

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestSystemdAcceptsTheUnitAndReadsItsPathsAsText(t *testing.T) {
	_, missing := exec.LookPath("systemd-analyze")
	require.Part(t, missing == nil, "systemd-analyze")
	dir := t.TempDir()
	unit := Unit{Binary: dir + "/a b %n $HOME", Config: `/etc/"a" %h ${B} \n ; c`, State: "/it's\nExecStart=/bin/false"}
	if err := errors.Join(unit.Listen("http", ":80"), unit.Listen("https", "[::1]:443"), unit.Listen("api", "127.0.0.1:0")); err != nil {
		t.Fatal(err)
	}
	for _, socket := range unit.Sockets() {
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(socket.Path)), []byte(socket.Text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := unit.Text()
	if config, _ := configOf(text); config != unit.Config {
		t.Errorf("the config is read back as %q", config)
	}
	file := filepath.Join(dir, unitName)
	if err := errors.Join(err, os.WriteFile(file, []byte(text), 0o644), os.WriteFile(unit.Binary, nil, 0o755)); err != nil {
		t.Fatal(err)
	}
	verify := func(level string) string {
		cmd := exec.CommandContext(t.Context(), "systemd-analyze", "verify", file, filepath.Join(dir, socketUnit("http")), filepath.Join(dir, socketUnit("https")))
		cmd.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL="+level)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s\n%s", err, output, text)
		}
		return string(output)
	}
	if output := verify("info"); strings.Contains(output, "torpor") {
		t.Errorf("it remarks on the unit:\n%s", output)
	}
	// It shows each command as a shell would take it.
	dump := verify("debug")
	for _, want := range []string{
		`a b %n \$HOME" serve --config "/etc/\"a\" %h \${B} \\n ; c"`, `upgrade --state "/it's\nExecStart=/bin/false"`,
		"Type: notify", "NotifyAccess: all", "KillMode: process", "Delegate: yes",
		"Wants: torpor-https.socket", "ListenStream: [::1]:443", "FileDescriptorName: http\n", "StopWhenUnneeded: yes",
	} {
		if !strings.Contains(dump, want) {
			t.Errorf("systemd did not read %s from:\n%s", want, text)
		}
	}
}

func TestServiceWithASubgroupDoesNotResetItsAppsCgroups(t *testing.T) {
	for _, hasSubgroup := range []bool{false, true} {
		text, err := (&Unit{Binary: "/torpor", HasSubgroup: hasSubgroup}).Text()
		if err != nil || strings.Contains(text, "\nDelegateSubgroup=torpor.node\n") != hasSubgroup || strings.Contains(text, ReopenCommand) == hasSubgroup {
			t.Errorf("with a subgroup %t: %v\n%s", hasSubgroup, err, text)
		}
	}
}

func TestBinaryThatSystemdWouldNotRunIsRefused(t *testing.T) {
	if _, err := (&Unit{Binary: `/it's/torpor`}).Text(); err == nil {
		t.Error("got a unit")
	}
}

func TestSetChangesOneSettingAndKeepsTheRest(t *testing.T) {
	for _, tc := range []struct{ before, after string }{
		{"", "a_b = 'new'\n"},
		{"# mine\nc = 1", "# mine\nc = 1\na_b = 'new'\n"},
		{"# mine\n\"a-b\" = [\n  'x', # first\n  'y',\n]\r\nc = 1\n", "# mine\na_b = 'new'\nc = 1\n"},
		{"a_b = \"new\" # why\n", "a_b = \"new\" # why\n"},
		{"c = '''\na_b = 1\n'''\n# a_b = 2\n", "c = '''\na_b = 1\n'''\n# a_b = 2\na_b = 'new'\n"},
	} {
		if got, err := Set(tc.before, "a_b", "new"); got != tc.after || err != nil {
			t.Errorf("%q: got %q, %v; want %q", tc.before, got, err, tc.after)
		}
	}
}
