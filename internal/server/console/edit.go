package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// mask is what the API shows in place of a password's hash.
const mask = "********"

// edit is what a form asks for one setting.
type edit struct {
	do    string // "set", "add" or "unset"
	key   manifest.Setting
	value string
}

func readEdit(w http.ResponseWriter, r *http.Request) (edit, error) {
	form, err := readForm(w, r)
	if err != nil {
		return edit{}, err
	}
	key, err := manifest.ParseSetting(form.Get("key"))
	return edit{do: form.Get("do"), key: key, value: form.Get("value")}, err
}

// applyEdit has the API make an edit. It returns a sentence that says what was done, and the API's warnings.
func (v *visit) applyEdit(s scope, e edit) (done string, warnings []string, _ error) {
	var change types.SettingsChange
	switch {
	case e.do == "unset":
		change.Unset = []manifest.Setting{e.key}
		done = "Unset for " + s.Reach() + "."
	case e.key == passwords && strings.Contains(e.value, mask):
		return "", nil, fault.Invalid.Errorf("%s only stands for a hidden hash: give every user's whole line; nothing was changed", mask)
	case e.do == "set":
		change.Set = map[manifest.Setting]string{e.key: e.value}
		done = "Set for " + s.Reach() + "."
	case e.do == "add":
		change.Add = map[manifest.Setting]string{e.key: e.value}
		done = "Added for " + s.Reach() + "."
	default:
		return "", nil, errNoSuchForm
	}
	changed, err := v.node.ChangeSettings(v.Context(), s.instance(), change)
	if err != nil {
		return "", nil, err
	}
	if !changed.Changed {
		done = "There was nothing to change."
	}
	return done, changed.Warnings, nil
}

// changeSetting answers a form with the page of settings, which shows the outcome in the row of the form's key.
func (c *Console) changeSetting(w http.ResponseWriter, r *http.Request) {
	v, err := c.visitOf(r)
	if err != nil {
		showError(w, nil, err)
		return
	}
	page, status, err := v.edited(w)
	v.answer(w, status, page, err)
}

// edited makes the edit in the request's form, and returns the page that follows it.
func (v *visit) edited(w http.ResponseWriter) (page drawing[settings], status int, err error) {
	if page, err = v.settings(); err != nil {
		return page, 0, err
	}
	e, err := readEdit(w, v.Request)
	if err != nil {
		return page, 0, err
	}
	done, warnings, refusal := v.applyEdit(page.Data.Scope, e)
	if refusal == nil {
		if page, err = v.settings(); err != nil {
			return page, 0, err
		}
	}
	at := slices.IndexFunc(page.Data.Rows, func(r settingRow) bool { return r.Key == e.key })
	if at < 0 { // The node that answered is of another version, and lacks the key.
		return page, http.StatusOK, refusal
	}
	row := &page.Data.Rows[at]
	row.Done = done
	row.Warnings = warnings
	if refusal == nil {
		return page, http.StatusOK, nil
	}
	row.Refusal = refusal.Error()
	if e.do == "set" {
		row.Field = e.value
	}
	return page, problem.Of(refusal).Status, nil
}
