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

// Where apps run as the node's user, a file's mode cannot keep them from the admin socket, and Landlock does not
// govern connections. It does hide the files beside the socket, so callers show that they can read one.

// makeAdminSecret must come before the socket is listened on.
func (n *Node) makeAdminSecret() (err error) {
	if !n.cfg.isolates() {
		n.back.adminSecret, err = n.state.MakeAdminSecret()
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
	both.Handle("/", n.back.api.Local(owner))
	both.Handle(rpc.Prefix+"/", n.back.network) // For the calls that a predecessor passes on.
	return n.requireAdminSecret(n.back.barrier.Handler(both, n.toSuccessor()))
}

func (n *Node) requireAdminSecret(next http.Handler) http.Handler {
	if n.back.adminSecret == "" {
		return next
	}
	want := []byte("Bearer " + n.back.adminSecret)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			httpguard.CloseAfterAnswer(w, r)
			problem.Of(fault.Forbidden.Errorf("apps run as this node's user, so a call on the admin socket needs "+
				"`Authorization: Bearer` and what is in %s", n.state.AdminSecretFile())).Write(w)
			return
		}
		r.Header.Del("Authorization") // The call may be relayed to another node.
		next.ServeHTTP(w, r)
	})
}

// toSuccessor passes on a call that has been let in, to the admin socket of the process that has taken over.
func (n *Node) toSuccessor() http.Handler {
	forward := upgrade.Forward(n.state.Socket())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+n.state.AdminSecret())
		forward.ServeHTTP(w, r)
	})
}
