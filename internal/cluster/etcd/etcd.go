// Package etcd stores what a cluster's nodes share: the catalog, the nodes'
// leases, and a few other records. Its keys, under one prefix, are:
//
//	cluster      the format and the cluster's id, which every request checks
//	commit       the catalog's latest commit, whose revision is the catalog's
//	entry/KEY    the catalog
//	stage/ID/N   the parts of a large commit that have yet to become entries
//	past/N       fingerprints of recent commits; see [Client.Confirm]
//	lease/NODE   exists while that node's lease is valid; lease/NODE/term outlasts it, see [LeaseState]
//	record/KEY   see [Records]
//
// It never compacts etcd's history, because other programs may share the etcd.
// So etcd must run with --auto-compaction-retention.
package etcd

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	clusterKey = "cluster"
	commitKey  = "commit"
	entryDir   = "entry/"
	stageDir   = "stage/"
	pastDir    = "past/"
	leaseDir   = "lease/"
	recordDir  = "record/"
)

const (
	// requestTimeout bounds each request.
	requestTimeout = 5 * time.Second
	// pingEvery is the shortest interval that gRPC allows, and is longer than the shortest that etcd accepts.
	pingEvery = 10 * time.Second
)

// Client is one cluster's part of etcd. It implements [catalog.Store].
type Client struct {
	cfg     clientv3.Config
	prefix  string
	cluster name.ID

	connecting chan struct{} // a lock that can be waited for with a context; held while conn is being set
	conn       atomic.Pointer[clientv3.Client]
	obstacle   atomic.Pointer[string] // why the latest request could not connect
	open       context.Context        // ends with Close
	close      context.CancelFunc
}

// Dial returns a client for the cluster with that id, without contacting etcd. If
// the id is zero, [Client.Discover] or [Client.Found] sets it.
func Dial(cfg Config, cluster name.ID) (*Client, error) {
	parsed, prefix, err := cfg.parse()
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	c := &Client{cfg: parsed, prefix: prefix, cluster: cluster, connecting: make(chan struct{}, 1)}
	c.open, c.close = context.WithCancel(context.Background())
	c.cfg.Logger = zap.NewNop()
	c.cfg.DialKeepAliveTime = pingEvery
	c.cfg.DialKeepAliveTimeout = requestTimeout
	c.cfg.DialOptions = []grpc.DialOption{
		grpc.WithNoProxy(), grpc.WithChainUnaryInterceptor(c.logInAfresh, c.noteObstacle),
		grpc.WithConnectParams(grpc.ConnectParams{
			MinConnectTimeout: requestTimeout,
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
		}),
	}
	return c, nil
}

// Close ends every request.
func (c *Client) Close() error {
	c.close()
	c.connecting <- struct{}{}
	defer func() { <-c.connecting }()
	if conn := c.conn.Swap(nil); conn != nil {
		_ = conn.Close() // Its only error says that it was closed.
	}
	return nil
}

func (c *Client) String() string { return "etcd at " + strings.Join(c.cfg.Endpoints, ",") }

// connect makes the library's client at first use. With a password, making it
// waits for etcd, which Dial must not do.
func (c *Client) connect(ctx context.Context) (*clientv3.Client, error) {
	if conn := c.conn.Load(); conn != nil {
		return conn, nil
	}
	select {
	case c.connecting <- struct{}{}:
		defer func() { <-c.connecting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := c.conn.Load(); conn != nil || c.open.Err() != nil {
		return conn, c.open.Err()
	}
	life, abandon := context.WithCancel(c.open)
	keep, cfg := context.AfterFunc(ctx, abandon), c.cfg
	cfg.Context = life
	conn, err := clientv3.New(cfg)
	if !keep() {
		if err == nil {
			_ = conn.Close() // It was never used.
		}
		return nil, ctx.Err()
	}
	if err != nil {
		abandon()
		return nil, err
	}
	c.conn.Store(conn)
	return conn, nil
}

// logInAfresh retries a login that was refused because of its token, on a connection
// that has no token. The library sends its old token even with a login. Once etcd 3.4
// has forgotten that token, it would refuse every login for ever.
func (c *Client) logInAfresh(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, cc, opts...)
	if method != etcdserverpb.Auth_Authenticate_FullMethodName || !errors.Is(rpctypes.Error(err), rpctypes.ErrInvalidAuthToken) {
		return err
	}
	cfg := c.cfg
	cfg.Context = ctx
	cfg.Username = ""
	cfg.Password = ""
	anonymous, err := clientv3.New(cfg)
	if err != nil {
		return err
	}
	defer func() { _ = anonymous.Close() }()
	return invoke(ctx, method, req, reply, anonymous.ActiveConnection(), opts...)
}

// noteObstacle saves gRPC's reason for a failure to connect, which the library reports as a bare timeout.
func (c *Client) noteObstacle(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, cc, opts...)
	if _, why, found := strings.Cut(status.Convert(err).Message(), "latest balancer error: "); found {
		c.obstacle.Store(&why)
	} else if err == nil {
		c.obstacle.Store(nil)
	}
	return err
}

// call makes one request with a timeout, and explains any error.
func call[T any](ctx context.Context, c *Client, request func(context.Context, *clientv3.Client) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), requestTimeout)
	defer cancel()
	conn, err := c.connect(ctx)
	if err == nil {
		result, err = request(ctx, conn)
	}
	return result, c.explain(err)
}

func (c *Client) explain(err error) error {
	err = rpctypes.Error(err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, rpctypes.ErrCompacted):
		return catalog.ErrCompacted
	case errors.Is(err, rpctypes.ErrFutureRev):
		return c.errRewound()
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrUserEmpty), errors.Is(err, rpctypes.ErrPermissionDenied):
		return fault.Unavailable.Errorf("%s refuses this node (%w): give --catalog-user and --catalog-password-file for a user that may read and write %s", c, err, c.prefix)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fault.Unavailable.Errorf("%s is full (%w): compact and defragment it, disarm its alarm, and run it with --auto-compaction-retention=1h", c, err)
	case !errors.Is(err, context.DeadlineExceeded):
		return fault.Unavailable.Errorf("%s cannot be reached: %w", c, err)
	}
	if why := c.obstacle.Load(); why != nil {
		return fault.Unavailable.Errorf("%s cannot be reached: %s", c, *why)
	}
	return fault.Unavailable.Errorf("%s cannot be reached: it did not answer in time", c)
}

func (c *Client) errRewound() error {
	return fault.Unavailable.Errorf("%s has gone back in time: %w", c, catalog.ErrDiverged)
}
