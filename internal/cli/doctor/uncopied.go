package doctor

import (
	"fmt"
	"slices"
)

// uncopied lists the data that has no copy elsewhere for one particular reason.
type uncopied struct {
	reason string
	names  []string // the first few
	seen   map[string]bool
}

// AddUncopied adds an instance or a mount whose data would be lost with its
// node. Adding the same one twice is harmless.
func (p *Subject) AddUncopied(what, reason string) {
	at := slices.IndexFunc(p.uncopied, func(u uncopied) bool { return u.reason == reason })
	if at < 0 {
		at = len(p.uncopied)
		p.uncopied = append(p.uncopied, uncopied{reason: reason, seen: make(map[string]bool)})
	}
	u := &p.uncopied[at]
	if !u.seen[what] && len(u.names) < maxNamed {
		u.names = append(u.names, what)
	}
	u.seen[what] = true
}

func (p Subject) checkUncopied() (findings []Finding) {
	if !p.Running || p.Unanswered != nil {
		return nil
	}
	if len(p.uncopied) == 0 {
		return []Finding{ok("every instance that has data has a copy elsewhere")}
	}
	for _, u := range p.uncopied {
		names := list(u.names)
		if more := len(u.seen) - len(u.names); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		findings = append(findings, warn(fmt.Sprintf("no copy elsewhere of %s: %s", names, u.reason),
			"set data.replicate = true, give the node a --bucket elsewhere, and back mounts up yourself; `torpor ls --json` has them all, as uncopied"))
	}
	return findings
}
