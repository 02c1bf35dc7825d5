package console

import (
	"net/http"
	"net/url"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// maxForm leaves room for the longest value that the API takes, with every byte escaped.
const maxForm = 1 << 20

// formTimeout is how long a browser may take to send a form.
const formTimeout = 30 * time.Second

var errNoSuchForm = fault.Invalid.Errorf("this is not one of the console's forms")

func readForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(formTimeout)) // If the connection is closed, the read says so.
	if err := r.ParseForm(); err != nil {
		return nil, fault.Invalid.Errorf("the form could not be read, so nothing was changed: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return r.PostForm, nil
}

// outcome is what came of a form. It is zero on a page that no form has led to.
type outcome struct {
	Done    string
	Warning string
	Refusal string
}

// formPage is a page that stays as it was drawn, and whose forms are sent to its own address.
type formPage struct {
	draw func(*visit, outcome) (picture, error)
	// apply has the API make the change that a form asks for.
	apply func(*visit, url.Values) (outcome, error)
}

func (c *Console) handleForms(path string, page formPage) {
	c.mux.Handle("GET "+path, c.page(func(v *visit) (picture, error) { return page.draw(v, outcome{}) }))
	c.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		v, err := c.visitOf(r)
		if err != nil {
			showError(w, nil, err)
			return
		}
		var result outcome
		form, err := readForm(w, r)
		if err == nil {
			result, err = page.apply(v, form)
		}
		status := http.StatusOK
		if err != nil {
			result.Refusal = err.Error()
			status = problem.Of(err).Status
		}
		drawn, failure := page.draw(v, result)
		v.answer(w, status, drawn, failure)
	})
}
