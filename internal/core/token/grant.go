package token

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

const maxApps = 1000

// Role is how much a caller may do. Each role includes the roles before it.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Deployer Role = "deployer"
	Admin    Role = "admin"
)

var roles = []Role{Viewer, Deployer, Admin}

// ParseRole reads a role's name.
func ParseRole(s string) (Role, error) {
	if !slices.Contains(roles, Role(s)) {
		return "", fault.Invalid.Errorf("%.80q is not a role: use viewer, deployer or admin", s)
	}
	return Role(s), nil
}

// Includes reports whether r may do all that other may. An unknown role may do nothing.
func (r Role) Includes(other Role) bool {
	return slices.Contains(roles[:slices.Index(roles, r)+1], other)
}

// Grant is a role, and what it applies to. The zero value grants nothing.
type Grant struct {
	Role     Role       `json:"role"`
	Apps     []name.App `json:"apps"`     // empty for all
	Previews bool       `json:"previews"` // only the apps' previews
}

// Validate checks a grant that comes from outside.
func (g Grant) Validate() error {
	if _, err := ParseRole(string(g.Role)); err != nil {
		return err
	}
	if len(g.Apps) > maxApps {
		return fault.Invalid.Errorf("a token can name at most %d apps", maxApps)
	}
	for _, app := range g.Apps {
		if _, err := name.ParseApp(string(app)); err != nil {
			return err
		}
	}
	return nil
}

// Limited reports whether the grant excludes any part of the node.
func (g Grant) Limited() bool { return len(g.Apps) > 0 || g.Previews }

// Names reports whether the grant applies to an app, or at least to its previews.
func (g Grant) Names(app name.App) bool { return len(g.Apps) == 0 || slices.Contains(g.Apps, app) }

// Covers reports whether the grant applies to an instance of an app.
func (g Grant) Covers(app name.App, isPreview bool) bool {
	return g.Names(app) && (isPreview || !g.Previews)
}
