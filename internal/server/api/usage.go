package api

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (s server) getUsage(out *reply, in *request) error {
	q := types.UsageQuery{App: in.app}
	for key, into := range map[string]*time.Time{"since": &q.Since, "until": &q.Until} {
		if text := in.query.Get(key); text != "" && into.UnmarshalText([]byte(text)) != nil {
			return fault.Invalid.Errorf("%s is %.40q: give a time such as 2030-01-31T18:00:00Z, with any + written as %%2B", key, text)
		}
	}
	report, err := s.control.Accounting.Report(in.Context(), q)
	return sendResult(out, report, err)
}
