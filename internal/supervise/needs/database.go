package needs

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ownName is the name by which a database's own commands know its server.
const ownName = "torpor-database"

// ConnectToOwn adds to a lease the address of r's own server, which is a database, as TORPOR_DATABASE_HOST and
// TORPOR_DATABASE_PORT. It does not wait for that server, because an exec must also run when the server cannot.
func (b *Broker) ConnectToOwn(ctx context.Context, r catalog.Resolved, lease *Lease) error {
	own := manifest.Need{App: r.Name.App(), As: ownName}
	return b.connect(ctx, r, r, own.Name(), own.Prefix(), lease)
}

// credentials returns the variables with which a dependent logs in to a database, or none for any other dependency.
func (b *Broker) credentials(prefix string, dependency catalog.Resolved, host string, port int) []string {
	engine := dependency.Release.Manifest.Database.Engine
	if engine == "" {
		return nil
	}
	password := b.cfg.Password(dependency.Name, dependency.ID)
	return []string{prefix + "URL=" + engine.URL(net.JoinHostPort(host, strconv.Itoa(port)), password), prefix + "PASSWORD=" + password}
}

// nameUsually repeats a database's URL under the usual name for its engine, unless another database has that name already.
// [manifest.Manifest.UsualDatabase] predicts the outcome, and must agree with it.
func (l *Lease) nameUsually(engine manifest.Engine, prefix string) {
	find := func(variable string) int {
		return slices.IndexFunc(l.Env, func(assignment string) bool { return strings.HasPrefix(assignment, variable+"=") })
	}
	if own := find(prefix + "URL"); own >= 0 && find(engine.Variable()) < 0 {
		l.Env = append(l.Env, engine.Variable()+strings.TrimPrefix(l.Env[own], prefix+"URL"))
	}
}
