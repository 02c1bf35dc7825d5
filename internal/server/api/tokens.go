package api

import (
	"net/http"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control"
)

func (s server) listTokens(out *reply, _ *request) error {
	return sendResult(out, s.control.Tokens(), nil)
}

func (s server) postToken(out *reply, in *request) error {
	wanted, err := decode[control.TokenRequest](in, maxBody)
	if err != nil {
		return err
	}
	made, err := s.control.CreateToken(in.Context(), in.caller, wanted)
	if err != nil {
		return err
	}
	s.record(in, control.ActToken, 0, "made the %s token %s", made.Role, made.Name)
	send(out, http.StatusCreated, made)
	return nil
}

func (s server) deleteToken(out *reply, in *request) error {
	n, err := name.ParseToken(in.PathValue("token"))
	if err != nil {
		return err
	}
	revoked, err := s.control.RevokeToken(in.Context(), n)
	if err == nil {
		s.record(in, control.ActToken, 0, "revoked token %s", n)
	}
	return sendResult(out, revoked, err)
}
