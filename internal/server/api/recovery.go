package api

import (
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func (s server) getRecovery(out *reply, in *request) error {
	tryWrite, err := in.flag("try_write")
	if err != nil {
		return err
	}
	return sendResult(out, s.node.Recovery(in.Context(), tryWrite), nil)
}

func (s server) postRecoveryKey(out *reply, in *request) error {
	asked, err := decode[types.KeyRequest](in, maxBody)
	if err != nil {
		return err
	}
	key, err := s.node.ExportRecoveryKey(in.Context(), asked)
	if err == nil && asked.New {
		s.record(in, auth.ActKeys, 0, "replaced the recovery key")
	} else if err == nil {
		s.record(in, auth.ActKeys, 0, "exported the recovery key")
	}
	return sendResult(out, key, err)
}
