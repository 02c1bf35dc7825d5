package manifest

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/torpor-host/torpor/internal/core/name"
)

const maxBuildSecrets = 100

// BuildSecret is one of the app's secrets that a Dockerfile may mount while it is built.
type BuildSecret struct {
	ID       string // what the Dockerfile calls it, in RUN --mount=type=secret,id=ID
	Variable string // its name among the app's secrets
}

// ParseBuildSecret reads an item of build_secrets, which is "ID=VARIABLE", or "VARIABLE" if the two are the same.
func ParseBuildSecret(item string) BuildSecret {
	id, variable, both := strings.Cut(item, "=")
	if !both {
		variable = id
	}
	return BuildSecret{ID: id, Variable: variable}
}

func (m *Manifest) checkBuildKeys() error {
	const target key = "build_target"
	const noDockerfile = "is for a Dockerfile: add dockerfile, or remove it"
	switch {
	case m.Dockerfile == "" && m.BuildTarget != "":
		return target.errorf(noDockerfile)
	case m.Dockerfile == "" && len(m.BuildArgs) > 0:
		return key("build_args").errorf(noDockerfile)
	case m.Dockerfile == "" && len(m.BuildSecrets) > 0:
		return key("build_secrets").errorf(noDockerfile)
	case strings.ContainsFunc(m.BuildTarget, isSpaceOrControl):
		return target.errorf("is %.40q: write the name that follows AS in the Dockerfile", m.BuildTarget)
	}
	return cmp.Or(m.checkBuildArgs(), m.checkBuildSecrets())
}

func isSpaceOrControl(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

func (m *Manifest) checkBuildArgs() error {
	const list key = "build_args"
	given := make(map[string]bool)
	for i, arg := range m.BuildArgs {
		argName, _, hasValue := strings.Cut(arg, "=")
		if !hasValue || argName == "" || strings.ContainsFunc(argName, unicode.IsSpace) {
			return list.item(i).errorf(`has an item that is not NAME=value: write one such as "MODE=live"`)
		}
		if given[argName] {
			return list.item(i).errorf("has %.40s twice: keep one", argName)
		}
		given[argName] = true
	}
	return nil
}

func (m *Manifest) checkBuildSecrets() error {
	const list key = "build_secrets"
	if len(m.BuildSecrets) > maxBuildSecrets {
		return list.errorf("has %d items: keep at most %d", len(m.BuildSecrets), maxBuildSecrets)
	}
	given := make(map[string]bool)
	for i, item := range m.BuildSecrets {
		secret := ParseBuildSecret(item)
		// The error does not repeat the item, in case the user wrote the secret's value there.
		if secret.ID == "" || strings.ContainsFunc(secret.ID, isSpaceOrControl) || name.CheckVariable(secret.Variable, "") != nil {
			return list.item(i).errorf(`has an item that is not VARIABLE or ID=VARIABLE: ` +
				`write the name of one of the app's secrets, such as "npmrc=NPMRC", and never its value`)
		}
		if given[secret.ID] {
			return list.item(i).errorf("has %.40s twice: keep one", secret.ID)
		}
		given[secret.ID] = true
	}
	return nil
}
