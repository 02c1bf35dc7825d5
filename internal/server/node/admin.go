package node

import (
	"crypto/subtle"
	"net/http"
	"os"
	"os/user"
	"strconv"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/httpguard"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// When apps run as the node's own user, the admin socket's file mode cannot keep them out, and
// Landlock does not restrict connections. Landlock does hide the files beside the socket. So a caller
// must show that it is not an app, by sending a secret from one of those files.

// makeAdminSecret writes that secret if it is needed. Call it before listening on the socket.
func (n *Node) makeAdminSecret() (err error) {
	if !n.cfg.isolates() {
		n.apis.adminSecret, err = n.state.MakeAdminSecret()
	}
	return err
}

// localAPI returns the API as it is served on the admin socket.
func (n *Node) localAPI() http.Handler {
	owner := strconv.Itoa(os.Geteuid())
	if u, err := user.LookupId(owner); err == nil {
		owner = u.Username
	}
	both := http.NewServeMux()
	both.Handle("/", n.apis.api.Local(owner))
	both.Handle(rpc.Prefix+"/", n.apis.network) // The old process of an upgrade forwards other nodes' calls here.
	return n.requireAdminSecret(n.apis.barrier.Handler(both, n.toSuccessor()))
}

func (n *Node) requireAdminSecret(next http.Handler) http.Handler {
	if n.apis.adminSecret == "" {
		return next
	}
	want := []byte("Bearer " + n.apis.adminSecret)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			httpguard.CloseAfterAnswer(w, r)
			problem.Of(fault.Forbidden.Errorf("apps run as this node's user, so a call on the admin socket needs "+
				"`Authorization: Bearer` and what is in %s", n.state.AdminSecretFile())).Write(w)
			return
		}
		r.Header.Del("Authorization") // The call may be relayed to another node, which must not see the secret.
		next.ServeHTTP(w, r)
	})
}

// toSuccessor returns a handler that forwards authenticated calls to the admin
// socket of the process that has taken over.
func (n *Node) toSuccessor() http.Handler {
	forward := upgrade.Forward(n.state.Socket())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+n.state.AdminSecret())
		forward.ServeHTTP(w, r)
	})
}
