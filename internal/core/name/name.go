// Package name holds the validated names and ids that the rest of torpor
// passes around. A value that came from one of its Parse functions is safe in
// a path, a host name, a catalog key and a terminal.
package name

import (
	"regexp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// maxLabel is the length of a DNS label, which every name must fit.
const maxLabel = 63

// App names an app.
type App string

// ParseApp validates an app's name.
func ParseApp(s string) (App, error) {
	return App(s), checkLabel("app", s)
}

// Default returns the app's default instance.
func (a App) Default() Instance { return Instance(a) }

// Previews returns the scope of the secrets that the app's previews get instead of
// the app's secrets. The result is not the name of any instance.
func (a App) Previews() Instance { return Instance(a) + "/*previews" }

// Instance returns the app's instance with the given local name.
func (a App) Instance(local string) (Instance, error) {
	return Instance(string(a) + "/" + local), checkLabel("instance", local)
}

// Instance names an instance: "blog" for an app's default one, "blog/acme"
// for any other.
type Instance string

// ParseInstance validates an instance's full name.
func ParseInstance(s string) (Instance, error) {
	first, local, named := strings.Cut(s, "/")
	app, err := ParseApp(first)
	if err != nil || !named {
		return app.Default(), err
	}
	return app.Instance(local)
}

// App returns the app that the instance belongs to.
func (i Instance) App() App {
	app, _, _ := strings.Cut(string(i), "/")
	return App(app)
}

// Local returns the part after the slash, which a default instance lacks.
func (i Instance) Local() string {
	_, local, _ := strings.Cut(string(i), "/")
	return local
}

// IsDefault reports whether this is its app's default instance.
func (i Instance) IsDefault() bool { return i.Local() == "" }

// IsShared reports whether i, used as a scope of secrets, applies to many instances.
func (i Instance) IsShared() bool { return i.IsDefault() || i == i.App().Previews() }

// Channel names one of an app's pointers to a release.
type Channel string

// Stable is the channel that instances follow unless told otherwise.
const Stable Channel = "stable"

// ParseChannel validates a channel's name.
func ParseChannel(s string) (Channel, error) {
	return Channel(s), checkLabel("channel", s)
}

// Token names an API token. It is not the secret.
type Token string

// ParseToken validates a token's name.
func ParseToken(s string) (Token, error) { return Token(s), checkLabel("token", s) }

// Node is the name of a node.
type Node string

// ParseNode validates a node's name.
func ParseNode(s string) (Node, error) { return Node(s), checkLabel("node", s) }

var nodeLabel = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$`)

// CheckNodeLabel validates one of the labels by which instances choose their nodes.
func CheckNodeLabel(key, value string) error {
	if !nodeLabel.MatchString(key) || !nodeLabel.MatchString(value) {
		return fault.Invalid.Errorf("a label is KEY=VALUE, each of up to 63 letters, digits and ._/- with a letter or digit first")
	}
	return nil
}

func checkLabel(what, s string) error {
	switch {
	case s == "":
		return fault.Invalid.Errorf("the %s name is empty", what)
	case len(s) > maxLabel:
		return fault.Invalid.Errorf("%s name %.20q... has %d characters; the limit is %d", what, s, len(s), maxLabel)
	case !isLabel(s):
		return fault.Invalid.Errorf("%s name %q is not valid: use lower-case letters, digits and inner hyphens", what, s)
	}
	return nil
}

func isLabel(s string) bool {
	if s == "" || len(s) > maxLabel || s[0] == '-' || s[len(s)-1] == '-' {
		return false
	}
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-'
	})
}
