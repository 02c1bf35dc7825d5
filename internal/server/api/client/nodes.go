package client

import (
	"context"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// Nodes returns the cluster as the node sees it.
func (c *Client) Nodes(ctx context.Context) (types.Nodes, error) {
	return fetch[types.Nodes](ctx, c, get("/v1/nodes", nil))
}

// Invite makes a join token.
func (c *Client) Invite(ctx context.Context, r types.InvitationRequest) (types.Invitation, error) {
	return fetch[types.Invitation](ctx, c, withJSON(http.MethodPost, "/v1/invitations", r))
}

func nodePath(n name.Node) string { return "/v1/nodes/" + string(n) }

// RemoveNode removes a node from the cluster.
func (c *Client) RemoveNode(ctx context.Context, n name.Node, force bool) (types.Node, error) {
	return fetch[types.Node](ctx, c, call{method: http.MethodDelete, path: nodePath(n), query: flag("force", force)})
}

// Drain moves all of a node's instances, and calls each after every move.
func (c *Client) Drain(ctx context.Context, n name.Node, each func(types.Moved) error) error {
	return stream(ctx, c, call{method: http.MethodPost, path: nodePath(n) + "/drain"}, each)
}

// Rebalance evens out the nodes' instance counts, and calls each after every move.
func (c *Client) Rebalance(ctx context.Context, each func(types.Moved) error) error {
	return stream(ctx, c, call{method: http.MethodPost, path: "/v1/rebalance"}, each)
}

// Undrain lets a node take new instances again.
func (c *Client) Undrain(ctx context.Context, n name.Node) (types.Node, error) {
	return fetch[types.Node](ctx, c, call{method: http.MethodDelete, path: nodePath(n) + "/drain"})
}

// Move gives an instance to another node.
func (c *Client) Move(ctx context.Context, n name.Instance, to name.Node) (types.Moved, error) {
	return fetch[types.Moved](ctx, c, withJSON(http.MethodPost, instancePath(n)+"/move", types.Destination{Node: to}))
}
