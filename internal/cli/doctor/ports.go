package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Port is an address that a node's settings tell it to listen on.
type Port struct {
	Setting, Address string
	Optional         bool // Optional means that the node starts even if it cannot listen there.
}

func (p Port) check(ctx context.Context, running bool) Finding {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.Address)
	if err == nil {
		err = listener.Close()
	}
	subject := fmt.Sprintf("%s (--%s)", p.Address, p.Setting)
	_, number, _ := net.SplitHostPort(p.Address) // A valid setting has a host and a port.
	switch inUse := errors.Is(err, syscall.EADDRINUSE); {
	case err == nil && running && number != "0":
		return warn("the node that is running does not listen on "+subject,
			"give doctor that node's --config or flags, or have the node read its config again with `torpor upgrade`")
	case err == nil:
		return ok(subject + " is free")
	case inUse && running:
		return ok(subject + " is in use, as it is while the node runs")
	case inUse && p.Optional:
		return warn("another program listens on "+subject+", so the node would go without it", "choose another port, or off")
	case inUse:
		return fail("another program listens on "+subject, fmt.Sprintf("`ss -ltnp 'sport = :%s'` names it: stop it, or choose another port", number))
	case errors.Is(err, syscall.EACCES):
		return fail("this user may not listen on "+subject, "run the node as root, as `torpor install` does, or choose a port from 1024 up")
	}
	return fail(fmt.Sprintf("nothing can listen on %s: %v", subject, err), "give an address that this machine has, or only the port, as in :"+number)
}
