package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// previewSecrets ends the address of the secrets that all of an app's previews share.
const previewSecrets = "/preview-secrets"

var secretsPage = formPage{draw: drawSecrets, apply: changeSecret}

// secrets is the page of one scope's secrets. It never has their values, not even one that was just refused.
type secrets struct {
	Instance  name.Instance // the app's default instance, unless the scope is one instance
	Reach     string
	Variables []types.Variable
	Outcome   outcome
}

// secretsScope returns the scope that the request's path names, and what a change to it applies to.
func (v *visit) secretsScope() (_ name.Instance, reach string, _ error) {
	n, err := v.namedInstance()
	switch {
	case strings.HasSuffix(v.Pattern, previewSecrets):
		return n.App().Previews(), "the previews of " + string(n.App()), err
	case n.IsDefault():
		return n, "all of " + string(n) + " but its previews", err
	}
	return n, scope(n).Reach(), err
}

func drawSecrets(v *visit, result outcome) (picture, error) {
	n, reach, err := v.secretsScope()
	if err != nil {
		return nil, err
	}
	page := drawing[secrets]{Template: "secrets", Title: "Secrets of " + string(n), Visit: v, IsStill: true}
	page.Data = secrets{Instance: n, Reach: reach, Outcome: result}
	if n == n.App().Previews() {
		page.Title = "Secrets of " + reach
		page.Data.Instance = n.App().Default()
	}
	page.Data.Variables, err = v.node.Env(v.Context(), n, false)
	page.Data.Variables = slices.DeleteFunc(page.Data.Variables, func(each types.Variable) bool { return each.Name == name.ComposeRecord })
	return page, err
}

func changeSecret(v *visit, form url.Values) (outcome, error) {
	n, reach, err := v.secretsScope()
	if err != nil {
		return outcome{}, err
	}
	key := strings.TrimSpace(form.Get("key"))
	if key == name.ComposeRecord {
		return outcome{}, fault.Invalid.Errorf("%s says where the app's volumes are, and is for `torpor compose` to change; nothing was changed", key)
	}
	change := types.EnvChange{Stage: form.Has("stage")}
	var done string
	switch form.Get("do") {
	case "set":
		value := strings.ReplaceAll(form.Get("value"), "\r\n", "\n") // A browser sends each line break as CRLF.
		// Check here as well as in the API. JSON would silently change a value that is not UTF-8.
		if err := name.CheckVariable(key, value); err != nil {
			return outcome{}, err
		}
		change.Set = map[string]string{key: value}
		done = "Set " + key + " for " + reach + "."
	case "unset":
		change.Unset = []string{key}
		done = "Removed " + key + " for " + reach + "."
	default:
		return outcome{}, errNoSuchForm
	}
	changed, err := v.node.ChangeEnv(v.Context(), n, change)
	switch {
	case err != nil:
		return outcome{}, err
	case !changed.Changed:
		return outcome{Done: "There was nothing to change."}, nil
	case change.Stage:
		return outcome{Done: done + " It takes effect at the next deploy."}, nil
	case changed.Halt != nil:
		return outcome{Done: done, Warning: changed.Halt.Summary() + ". This change does not lift that halt. " + changed.Halt.Remedy}, nil
	}
	return outcome{Done: done + " Awake instances now restart, and their pages show how that goes."}, nil
}
