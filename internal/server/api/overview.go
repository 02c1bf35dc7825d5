package api

import (
	"net/http"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func (s server) getOverview(out *reply, in *request) (err error) {
	q := types.OverviewQuery{
		App: in.app, Search: in.query.Get("search"), Phase: lifecycle.Phase(in.query.Get("phase")),
		After: name.Instance(in.query.Get("after")), Before: name.Instance(in.query.Get("before")),
	}
	overview, err := s.control.Status.Overview(in.Context(), q)
	for n := range overview.Instances {
		overview.Instances[n].Status = in.shown(overview.Instances[n].Status)
	}
	return sendResult(out, overview, err)
}

func (s server) getSavings(out *reply, in *request) error {
	return sendResult(out, s.control.Status.Savings(in.Context()), nil)
}

func (s server) getHistory(out *reply, in *request) error {
	history, err := s.control.Status.History(in.Context(), in.instance, in.isViewer())
	return sendResult(out, history, err)
}

func (s server) getMetrics(out *reply, in *request) error {
	return s.node.ServeMetrics(out.w, in.Request)
}

func (s server) postSignIn(out *reply, in *request) error {
	made, err := s.control.Auth.OfferSignIn(in.caller)
	if err != nil {
		return err
	}
	if address := s.node.ConsoleURL(); address != "" {
		made.URL = new(address + types.SignInPath + "#" + made.Code)
	}
	s.record(in, auth.ActSignIn, 0, "made a link to the console")
	send(out, http.StatusCreated, made)
	return nil
}
