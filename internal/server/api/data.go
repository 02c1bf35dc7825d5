package api

import (
	"io"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func (s server) listSnapshots(out *reply, in *request) error {
	list, err := s.control.Data.Snapshots(in.Context(), in.instance)
	return sendResult(out, list, err)
}

func (s server) postSnapshot(out *reply, in *request) error {
	snapshot, err := s.control.Data.TakeSnapshot(in.Context(), in.instance)
	if err == nil {
		s.record(in, auth.ActData, 0, "took snapshot %s", snapshot.ID)
		send(out, http.StatusCreated, snapshot)
	}
	return err
}

func (s server) deleteSnapshot(out *reply, in *request) error {
	id, err := datadir.ParseSnapshot(in.PathValue("snapshot"))
	if err != nil {
		return err
	}
	snapshot, err := s.control.Data.RemoveSnapshot(in.Context(), in.instance, id)
	if err == nil {
		s.record(in, auth.ActData, 0, "deleted snapshot %s", id)
	}
	return sendResult(out, snapshot, err)
}

func (s server) postRestore(out *reply, in *request) error {
	asked, err := decode[types.Restore](in, maxBody)
	if err != nil {
		return err
	}
	restored, err := s.control.Data.RestoreData(in.Context(), in.instance, asked)
	if err == nil {
		s.record(in, auth.ActData, 0, "restored the data to %s", restored.At.Format(time.RFC3339))
	}
	return sendResult(out, restored, err)
}

func (s server) postReset(out *reply, in *request) error {
	restored, err := s.control.Data.ResetData(in.Context(), in.instance)
	if err == nil {
		s.record(in, auth.ActData, 0, "emptied the data")
	}
	return sendResult(out, restored, err)
}

func (s server) postVerify(out *reply, in *request) error {
	verified, err := s.control.Data.VerifyData(in.Context(), in.instance)
	return sendResult(out, verified, err)
}

func (s server) getData(out *reply, in *request) (err error) {
	var moment types.Moment
	if text := in.query.Get("snapshot"); text != "" {
		if moment.Snapshot, err = datadir.ParseSnapshot(text); err != nil {
			return err
		}
	}
	if text := in.query.Get("at"); text != "" && moment.At.UnmarshalText([]byte(text)) != nil {
		return fault.Invalid.Errorf("at must be an RFC 3339 time")
	}
	if err := s.recordAhead(in, auth.ActData, "asked for the data"); err != nil {
		return err
	}
	return sendArchive(out, func(w io.Writer) error { return s.control.Data.PullData(in.Context(), in.instance, moment, w) })
}

func (s server) putData(out *reply, in *request) error {
	restored, err := s.control.Data.PushData(in.Context(), in.instance, in.Body)
	if err == nil {
		s.record(in, auth.ActData, 0, "replaced the data")
	}
	return sendResult(out, restored, err)
}

func (s server) postFork(out *reply, in *request) error {
	fork, err := decode[types.Fork](in, maxBody)
	if err != nil {
		return err
	}
	promoted, err := s.control.Deploy.Fork(in.Context(), in.instance, fork)
	if err == nil {
		source := in.instance
		in.instance = promoted.Instance
		s.record(in, auth.ActPreview, promoted.Release, "made the preview from %s", source)
	}
	return sendResult(out, promoted, err)
}
