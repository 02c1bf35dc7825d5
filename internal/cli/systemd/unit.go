// Package systemd installs a node as a systemd service.
package systemd

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// These are the default paths of an installed node's files.
const (
	ConfigPath = "/etc/torpor/torpor.toml"
	StatePath  = "/var/lib/torpor"
	UnitPath   = "/etc/systemd/system/" + unitName

	unitName = "torpor.service"
)

// ReopenCommand is torpor's command for systemd to run once the node's process has ended.
const ReopenCommand = "reopen-cgroup"

const unitTemplate = `# torpor install writes this file afresh each time. Make changes with: systemctl edit torpor

[Unit]
Description=torpor node
Wants=network-online.target
After=network-online.target docker.service
StartLimitIntervalSec=0

[Service]
# In an upgrade, it is the new process that says it is ready.
Type=notify
NotifyAccess=all
User=root
ExecStart=%s
ExecReload=%s
Sockets=%s
# For a restart the node gets SIGUSR2, and leaves its apps running. SIGTERM has it stop them.
# By itself, systemd would not wait for a process that an upgrade started, but kill it at once.
ExecStop=:/bin/sh -c 'signal=TERM; \
  if systemctl list-jobs --no-legend %%n | grep -qw restart; then signal=USR2; fi; \
  if [ -n "$MAINPID" ] && kill -$signal $MAINPID; then while kill -0 $MAINPID 2>/dev/null; do sleep 0.1; done; fi'
RestartKillSignal=SIGUSR2
Restart=always
RestartSec=1
# The first bounds a reload too. A node takes up to a minute to stop its apps.
TimeoutStartSec=15min
TimeoutStopSec=90s

# Apps are in cgroups below the service's, and outlive the node's process.
Delegate=yes
KillMode=process
OOMPolicy=continue
TasksMax=infinity
# No process can start in a cgroup that limits its children, as this one may after a restart or a crash.
%s

[Install]
WantedBy=multi-user.target
`

// Unit has the absolute paths and the sockets that the service's unit names.
type Unit struct {
	Binary, Config, State string
	// HasSubgroup means that systemd starts the node below the service's cgroup. See [Machine.AllowsSubgroup].
	HasSubgroup bool

	sockets []Socket
}

// File is a file that an installation writes.
type File struct{ Path, Text string }

// Text returns the unit's file.
func (u *Unit) Text() (string, error) {
	if strings.ContainsAny(u.Binary, `"'\`) || strings.ContainsFunc(u.Binary, unicode.IsControl) {
		return "", fault.Invalid.Errorf("systemd runs no program with a quote, a backslash or a control character in its path, "+
			"as %q has: copy torpor to /usr/local/bin, and run that", u.Binary)
	}
	var sockets []string
	for _, s := range u.sockets {
		sockets = append(sockets, socketUnit(s.name))
	}
	// The ":" prefix keeps systemd from expanding variables, and the "-" prefix makes it ignore a failure.
	restarting := "ExecStopPost=" + commandLine("-:"+u.Binary, ReopenCommand)
	if u.HasSubgroup {
		restarting = "DelegateSubgroup=" + cgroup.Subgroup
	}
	return fmt.Sprintf(unitTemplate,
		commandLine(":"+u.Binary, "serve", "--config", u.Config),
		commandLine(":"+u.Binary, "upgrade", "--state", u.State),
		strings.Join(sockets, " "),
		restarting), nil
}

// configOf returns the path of the config that a unit's text names.
func configOf(text string) (path string, ok bool) {
	_, command, _ := strings.Cut(text, "\nExecStart=")
	command, _, _ = strings.Cut(command, "\n")
	_, path, ok = strings.Cut(command, " serve --config ")
	if unquoted, err := strconv.Unquote(path); err == nil {
		path = unquoted
	}
	return strings.ReplaceAll(path, "%%", "%"), ok
}

func commandLine(words ...string) string {
	for n, word := range words {
		words[n] = quote(word)
	}
	return strings.Join(words, " ")
}

// quote quotes a word as systemd.syntax(7) describes, and escapes any specifier in it.
func quote(word string) string {
	var b strings.Builder
	for _, c := range []byte(word) {
		switch {
		case c == '%':
			b.WriteString("%%")
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c < ' ' || c == 0x7f || c >= utf8.RuneSelf && !utf8.ValidString(word):
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.String() == word && !strings.ContainsAny(word, " ';") {
		return word
	}
	return `"` + b.String() + `"`
}
