package manifest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// Command is a command as users write it: a string for sh, or an array that
// runs as it is. At most one field is set; the zero value is no command.
type Command struct {
	Shell string
	Args  []string
}

// IsZero reports whether there is no command.
func (c Command) IsZero() bool { return c.Shell == "" && len(c.Args) == 0 }

// Argv returns the program to run and its arguments, in a slice that the
// caller owns, or nil for no command. When a string is certainly one external
// command, sh is told to exec it, so that no shell stays resident.
func (c Command) Argv() []string {
	if c.Shell == "" {
		return slices.Clone(c.Args)
	}
	if text := strings.Trim(c.Shell, blanks); canExec(text) {
		return []string{"/bin/sh", "-c", "exec " + text}
	}
	return []string{"/bin/sh", "-c", c.Shell}
}

// Words returns the command's words without their quotes. For a shell string the result is only a
// guess, good enough for diagnostics: operators are dropped, and nothing is expanded.
func (c Command) Words() []string {
	if c.Shell == "" {
		return slices.Clone(c.Args)
	}
	return splitWords(c.Shell)
}

// String returns the command as one would type it into sh.
func (c Command) String() string {
	if c.Shell != "" {
		return c.Shell
	}
	words := make([]string, len(c.Args))
	for i, arg := range c.Args {
		words[i] = Quote(arg)
	}
	return strings.Join(words, " ")
}

// MarshalJSON writes a string, an array of strings, or null for no command.
func (c Command) MarshalJSON() ([]byte, error) {
	switch {
	case c.IsZero():
		return []byte("null"), nil
	case c.Shell != "":
		return json.Marshal(c.Shell)
	}
	return json.Marshal(c.Args)
}

// UnmarshalJSON is the inverse of [Command.MarshalJSON].
func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, &c.Args)
	}
	return json.Unmarshal(data, &c.Shell)
}
