package api

import (
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func (s server) listNodes(out *reply, in *request) error {
	nodes := s.control.Nodes.Nodes()
	if nodes.Trouble != "" && in.isViewer() {
		nodes.Trouble = "the node takes no changes; a deployer's token would show why"
	}
	return sendResult(out, nodes, nil)
}

func (s server) postInvitation(out *reply, in *request) error {
	wanted, err := decode[types.InvitationRequest](in, maxBody)
	if err != nil {
		return err
	}
	made, err := s.control.Nodes.Invite(in.Context(), wanted)
	if err == nil {
		role := "a signing node"
		if made.Worker {
			role = "a worker"
		}
		s.record(in, auth.ActNode, 0, "made a join token for %s", role)
	}
	return sendResult(out, made, err)
}

func (s server) deleteNode(out *reply, in *request) error {
	n, err := name.ParseNode(in.PathValue("node"))
	if err != nil {
		return err
	}
	force, err := in.flag("force")
	if err != nil {
		return err
	}
	removed, err := s.control.Nodes.RemoveNode(in.Context(), n, force)
	if err == nil {
		s.record(in, auth.ActNode, 0, "removed node %s", n)
	}
	return sendResult(out, removed, err)
}

func (s server) postDrain(out *reply, in *request) error {
	n, err := name.ParseNode(in.PathValue("node"))
	if err != nil {
		return err
	}
	moves := 0
	err = s.control.Nodes.Drain(in.Context(), n, func(moved types.Moved) {
		moves += len(moved.Instances)
		_ = sendLines(out, []types.Moved{moved}) // If the caller has gone, the context ends the drain.
	})
	if err == nil || moves > 0 {
		s.record(in, auth.ActNode, 0, "drained node %s of %s", n, human.Count(moves, "instance", "instances"))
	}
	if err != nil {
		return err
	}
	return sendLines[types.Moved](out, nil)
}

func (s server) postRebalance(out *reply, in *request) error {
	moves := 0
	err := s.control.Nodes.Rebalance(in.Context(), func(moved types.Moved) {
		moves += len(moved.Instances)
		_ = sendLines(out, []types.Moved{moved}) // If the caller has gone, the context ends the rebalance.
	})
	if moves > 0 {
		s.record(in, auth.ActNode, 0, "moved %s to even out the nodes", human.Count(moves, "instance", "instances"))
	}
	if err != nil {
		return err
	}
	return sendLines[types.Moved](out, nil)
}

func (s server) deleteDrain(out *reply, in *request) error {
	n, err := name.ParseNode(in.PathValue("node"))
	if err != nil {
		return err
	}
	node, err := s.control.Nodes.Undrain(in.Context(), n)
	if err == nil {
		s.record(in, auth.ActNode, 0, "let node %s take instances again", n)
	}
	return sendResult(out, node, err)
}

func (s server) postMove(out *reply, in *request) error {
	to, err := decode[types.Destination](in, maxBody)
	if err != nil {
		return err
	}
	if _, err := name.ParseNode(string(to.Node)); err != nil {
		return err
	}
	moved, err := s.control.Nodes.Move(in.Context(), in.instance, to)
	if len(moved.Instances) > 0 {
		s.record(in, auth.ActMove, 0, "moved it from %s to %s", moved.From, moved.To)
	}
	return sendResult(out, moved, err)
}
