package name

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// maxVariable is the longest NAME=VALUE that Linux passes to a program.
const maxVariable = 128<<10 - 1

// ComposeRecord is the secret in which `torpor compose` stores what its next run must know of an app.
const ComposeRecord = "COMPOSE_RECORD"

// reserved lists the variables, besides TORPOR_*, that the node sets itself for a process.
var reserved = []string{"PORT", "HOST", "SOCKET", "DATA_DIR", "HOME", "TMPDIR", "LISTEN_FDS", "LISTEN_PID"}

// CheckProcessVariable refuses the variables that the node sets for a process, and the names that its shell
// would drop. An app in a container may set them.
func CheckProcessVariable(key string) error {
	if !isShellName(key) {
		return fault.Invalid.Errorf("%.40q is not a variable name, except in a container: use letters, digits and underscores, and no digit first", key)
	}
	if slices.Contains(reserved, key) {
		return fault.Invalid.Errorf("torpor sets %s itself: leave it out", key)
	}
	return nil
}

// CheckVariable reports why a user may not give an app this environment
// variable, if so. The error never contains the value.
func CheckVariable(key, value string) error {
	switch {
	case key == "" || !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return r == '=' || !unicode.IsPrint(r) }):
		return fault.Invalid.Errorf("%.40q is not a variable name: use letters, digits and underscores", key)
	case strings.HasPrefix(key, "TORPOR_"):
		return fault.Invalid.Errorf("torpor sets %s itself: leave it out", key)
	case strings.ContainsRune(value, 0) || !utf8.ValidString(value):
		return fault.Invalid.Errorf("the value of %s is not UTF-8 text: encode it, as base64 for example", key)
	case len(key)+len("=")+len(value) > maxVariable:
		return fault.Invalid.Errorf("%.40s is over 128 KiB, more than a program can be given: put it in a file", key)
	}
	return nil
}

func isShellName(s string) bool {
	if s == "" || '0' <= s[0] && s[0] <= '9' {
		return false
	}
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_'
	})
}
