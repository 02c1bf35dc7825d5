package types

import (
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// QuoteOutput formats a launch's last lines to follow a sentence about it.
func QuoteOutput(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "\nIts last output:\n  | " + strings.Join(lines, "\n  | ")
}

// Failure is a launch that did not start, or crashed.
type Failure struct {
	Instance name.Instance `json:"instance"`
	At       time.Time     `json:"at"`
	Release  name.Release  `json:"release"`
	Crashed  bool          `json:"crashed"` // the launch had become ready before it failed
	Detail   string        `json:"detail"`
	Output   []string      `json:"output,omitzero"` // the launch's last lines; left out of lists
}

// Summary says in a phrase what happened.
func (f *Failure) Summary() string {
	if f.Crashed {
		return f.Release.String() + " crashed: " + f.Detail
	}
	return f.Release.String() + " did not start: " + f.Detail
}

// Halt is a failed first run that keeps a release, or new secrets, from instances.
type Halt struct {
	*Failure
	Secrets   bool   `json:"secrets"`   // the failure is blamed on new secrets, and not on the release
	Tolerated bool   `json:"tolerated"` // the failure keeps the release from this instance alone
	Remedy    string `json:"remedy"`
}

// Summary says in a phrase what is halted, and why.
func (h *Halt) Summary() string {
	if h.Tolerated {
		return fmt.Sprintf("on %s %s", h.Instance, h.Failure.Summary())
	}
	what := "the rollout of " + h.Release.String()
	if h.Secrets {
		what = "the change of secrets"
	}
	return fmt.Sprintf("%s is halted, as on %s %s", what, h.Instance, h.Failure.Summary())
}
