package name

import (
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// MaxHost is the length of the longest host name.
const MaxHost = 253

// Host is a host name in lower case with no port and no final dot. It may be a
// wildcard: "*.example.com" stands for every name below example.com.
type Host string

// AnyHost is the wildcard that stands for every name. [ParseHost] refuses it,
// so that no app can claim it.
const AnyHost Host = "*"

// ParseHost validates a host name that a user typed, in any case.
func ParseHost(s string) (Host, error) {
	host := strings.TrimSuffix(strings.ToLower(s), ".")
	switch {
	case len(host) > MaxHost:
		return "", fault.Invalid.Errorf("host %.20q... has %d characters; the limit is %d", s, len(host), MaxHost)
	case strings.ContainsAny(host, ":/"):
		return "", fault.Invalid.Errorf("host %q is not valid: give the name alone, with no scheme, port or path", s)
	case strings.ContainsFunc(host, func(r rune) bool { return r > '~' }):
		return "", fault.Invalid.Errorf("host %q is not valid: write an international name in its xn-- form", s)
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(host, "*."), ".") {
		if !isLabel(label) {
			return "", fault.Invalid.Errorf("host %q is not valid: use a name like blog.example.com or *.example.com", s)
		}
	}
	return Host(host), nil
}

// RequestHost returns the host that a request's Host header names. It does not
// validate: a malformed name simply belongs to no instance.
func RequestHost(header string) Host {
	if colon := strings.LastIndexByte(header, ':'); colon > strings.LastIndexByte(header, ']') {
		header = header[:colon]
	}
	return Host(strings.TrimSuffix(strings.ToLower(header), "."))
}

// IsWildcard reports whether the host stands for many names.
func (h Host) IsWildcard() bool { return strings.HasPrefix(string(h), "*") }
