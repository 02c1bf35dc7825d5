package process

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// From linux/inet_diag.h.
const (
	diagRequestSize = 56 // struct inet_diag_req_v2
	diagReplySize   = 72 // struct inet_diag_msg
	diagCgroupID    = 21 // INET_DIAG_CGROUP_ID
	tcpListen       = 10 // TCP_LISTEN
)

// diagPageSize is the most that the kernel sends at once.
const diagPageSize = 32 << 10

var native = binary.NativeEndian

// checkLookup returns an error if lookupListener does not work on this machine. A kernel without the
// module answers as if nothing were listening, so the test uses a known listener.
func checkLookup() error {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	if _, err := lookupListener(l.Addr().(*net.TCPAddr).AddrPort()); err != nil {
		return errors.New("the kernel lacks TCP socket diagnostics")
	}
	return nil
}

// lookupListener asks the kernel which socket would accept a connection to
// addr. Unlike reading /proc/net/tcp, that takes microseconds.
func lookupListener(addr netip.AddrPort) (listener, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return listener{}, fmt.Errorf("look up %s: %w", addr, err)
	}
	defer func() { _ = unix.Close(fd) }()
	// The kernel answers during the write, so the read cannot block.
	reply := make([]byte, 512)
	n, err := unix.Write(fd, diagRequest(addr, 0))
	if err == nil {
		n, err = unix.Read(fd, reply)
	}
	if err != nil {
		return listener{}, fmt.Errorf("look up %s: %w", addr, err)
	}
	return parseDiagReply(reply[:n])
}

// listListeners returns every listening TCP socket.
func listListeners() ([]listener, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	v4, err := dumpListeners(fd, netip.IPv4Unspecified())
	if err != nil {
		return nil, err
	}
	v6, err := dumpListeners(fd, netip.IPv6Unspecified())
	return append(v4, v6...), err
}

func dumpListeners(fd int, family netip.Addr) (all []listener, _ error) {
	if _, err := unix.Write(fd, diagRequest(netip.AddrPortFrom(family, 0), unix.NLM_F_DUMP)); err != nil {
		return nil, err
	}
	// The kernel prepares each page of its answer during the previous read, so no read can block.
	for page := make([]byte, diagPageSize); ; {
		n, err := unix.Read(fd, page)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(page[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			// An error means that the address family is turned off.
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				return all, nil
			}
			if found, err := parseListener(m); err == nil {
				all = append(all, found)
			}
		}
	}
}

func diagRequest(addr netip.AddrPort, flags uint16) []byte {
	msg := make([]byte, unix.SizeofNlMsghdr+diagRequestSize)
	native.PutUint32(msg, uint32(len(msg)))
	native.PutUint16(msg[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(msg[6:], unix.NLM_F_REQUEST|flags)

	req, ip := msg[unix.SizeofNlMsghdr:], addr.Addr().Unmap()
	req[0], req[1] = unix.AF_INET6, unix.IPPROTO_TCP
	if ip.Is4() {
		req[0] = unix.AF_INET
	}
	native.PutUint32(req[4:], 1<<tcpListen)
	binary.BigEndian.PutUint16(req[8:], addr.Port())
	copy(req[12:], ip.AsSlice())
	native.PutUint64(req[48:], 1<<64-1) // no cookie
	return msg
}

func parseDiagReply(reply []byte) (listener, error) {
	messages, err := syscall.ParseNetlinkMessage(reply)
	if err != nil || len(messages) == 0 {
		return listener{}, errors.New("malformed socket diagnostics")
	}
	return parseListener(messages[0])
}

func parseListener(message syscall.NetlinkMessage) (listener, error) {
	data := message.Data
	if message.Header.Type == unix.NLMSG_ERROR || len(data) < diagReplySize || data[1] != tcpListen {
		return listener{}, runner.ErrNotListening
	}
	found := listener{uid: int(native.Uint32(data[64:])), inode: uint64(native.Uint32(data[68:]))}
	if found.inode == 0 { // The socket is being closed.
		return listener{}, runner.ErrNotListening
	}
	ip := netip.AddrFrom16([16]byte(data[8:]))
	if data[0] == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(data[8:]))
	}
	found.addr = netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(data[4:]))
	for attrs := data[diagReplySize:]; len(attrs) >= unix.SizeofRtAttr; {
		size, kind := int(native.Uint16(attrs)), native.Uint16(attrs[2:])
		if size < unix.SizeofRtAttr || size > len(attrs) {
			break
		}
		if kind == diagCgroupID && size == unix.SizeofRtAttr+8 {
			found.cgroup = native.Uint64(attrs[unix.SizeofRtAttr:])
		}
		attrs = attrs[min(len(attrs), (size+3)&^3):]
	}
	return found, nil
}

// claimPort keeps every runner on this machine from handing out port until free is called.
// The claim is an abstract Unix socket, so it also ends with the process.
func claimPort(port int) (free func(), err error) {
	claim, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "@torpor-port-" + strconv.Itoa(port)})
	if err != nil {
		return nil, err
	}
	return func() { _ = claim.Close() }, nil
}

func socketPeerUID(fd int) (int, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}
