package api

import (
	"net/http"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func (s server) listTokens(out *reply, _ *request) error {
	return sendResult(out, s.control.Auth.Tokens(), nil)
}

func (s server) postToken(out *reply, in *request) error {
	wanted, err := decode[types.TokenRequest](in, maxBody)
	if err != nil {
		return err
	}
	made, err := s.control.Auth.CreateToken(in.Context(), in.caller, wanted)
	if err != nil {
		return err
	}
	s.record(in, auth.ActToken, 0, "made the %s token %s", made.Role, made.Name)
	send(out, http.StatusCreated, made)
	return nil
}

func (s server) deleteToken(out *reply, in *request) error {
	n, err := name.ParseToken(in.PathValue("token"))
	if err != nil {
		return err
	}
	revoked, err := s.control.Auth.RevokeToken(in.Context(), n)
	if err == nil {
		s.record(in, auth.ActToken, 0, "revoked token %s", n)
	}
	return sendResult(out, revoked, err)
}
