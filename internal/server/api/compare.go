package api

import (
	"github.com/torpor-host/torpor/internal/server/api/types"
)

func (s server) postComparison(out *reply, in *request) error {
	asked, err := decode[types.Comparison](in, maxBody)
	if err != nil {
		return err
	}
	n := in.app.Default()
	if asked.Preview != "" {
		if n, err = in.app.Instance(asked.Preview); err != nil {
			return err
		}
	}
	if in.caller.Previews && (n.IsDefault() || !s.control.Lookup.MayBePreview(n)) {
		return errPreviewsOnly
	}
	compared, err := s.control.Deploy.Compare(in.Context(), n, asked)
	return sendResult(out, compared, err)
}
