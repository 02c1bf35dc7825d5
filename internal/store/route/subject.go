package route

import (
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
)

// SubjectFor returns the name for which a host's certificate is to be ordered.
//
// Subjects come only from what owners have claimed, never from what a visitor
// makes up. So a name that only a wildcard routes gets that wildcard's certificate,
// which covers one label, or none. If wildcards can be had, the hosts below the
// node's domain share them with their siblings.
func (t *Table) SubjectFor(host name.Host, wildcards bool) (subject name.Host, wanted bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.subjectFor(host, wildcards)
}

// subjectFor needs t.mu held.
func (t *Table) subjectFor(host name.Host, wildcards bool) (name.Host, bool) {
	_, claimed := t.owners[host]
	claimed = claimed || host != "" && host == t.site.APIHost
	if !wildcards {
		return host, claimed && !host.IsWildcard()
	}
	_, parent, _ := strings.Cut(string(host), ".")
	wildcard := name.Host("*." + parent)
	if _, routed := t.owners[wildcard]; routed || claimed && strings.HasSuffix(string(host), "."+string(t.site.Domain)) {
		return wildcard, true
	}
	return host, claimed
}

// NeedsSubject reports whether any host has this subject. For a wildcard it may
// look at every host, so it is for renewals and not for handshakes.
func (t *Table) NeedsSubject(subject name.Host, wildcards bool) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	has := func(host name.Host) bool {
		got, wanted := t.subjectFor(host, wildcards)
		return wanted && got == subject
	}
	if has(subject) || has(t.site.APIHost) {
		return true
	}
	if subject.IsWildcard() && wildcards {
		for host := range t.owners {
			if strings.HasSuffix(string(host), string(subject[1:])) && has(host) {
				return true
			}
		}
	}
	return false
}
