package probe

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

const maxReply = 1 << 10

// converse sends a message, and passes the reply to judge.
func converse(ctx context.Context, conn net.Conn, message []byte, judge func(*bufio.Reader) error) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Write(message); err != nil {
		return err
	}
	return judge(bufio.NewReader(io.LimitReader(conn, maxReply)))
}

// askPostgres begins a session. A server that is ready asks for a password or refuses the user. A
// server that is not ready answers with the error code 57P03, "cannot connect now".
func askPostgres(ctx context.Context, conn net.Conn) error {
	const version3, parameters = 3 << 16, "user\x00postgres\x00application_name\x00torpor-probe\x00\x00"
	const notNow = "\x00C57P03\x00"
	startup := binary.BigEndian.AppendUint32(nil, uint32(8+len(parameters)))
	startup = append(binary.BigEndian.AppendUint32(startup, version3), parameters...)
	return converse(ctx, conn, startup, func(reply *bufio.Reader) error {
		kind, err := reply.ReadByte()
		switch {
		case err != nil:
			return fmt.Errorf("PostgreSQL did not answer: %w", err)
		case kind == 'R':
			return nil
		case kind != 'E':
			return errors.New(`it does not answer as PostgreSQL does: set ready.check = "tcp"`)
		}
		// The server closes the connection after an error.
		if refusal, _ := io.ReadAll(reply); bytes.Contains(refusal, []byte(notNow)) {
			return errors.New("PostgreSQL is still starting up")
		}
		return nil
	})
}

// askRedis accepts any answer except LOADING, because a ready server may ask for a password.
func askRedis(ctx context.Context, conn net.Conn) error {
	return converse(ctx, conn, []byte("*1\r\n$4\r\nPING\r\n"), func(reply *bufio.Reader) error {
		switch line, err := reply.ReadString('\n'); {
		case err != nil:
			return fmt.Errorf("its PING got no answer: %w", err)
		case strings.HasPrefix(line, "-LOADING"):
			return errors.New("it is still loading its data")
		}
		return nil
	})
}

// askMariaDB waits for the greeting, which a server sends only once it has finished starting up. Its fifth byte is the
// protocol's version or, if the server turns this client away, the mark of an error.
func askMariaDB(ctx context.Context, conn net.Conn) error {
	const version10, refusal = 10, 0xff
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var start [5]byte
	if _, err := io.ReadFull(conn, start[:]); err != nil {
		return fmt.Errorf("MariaDB sent no greeting: %w", err)
	}
	if start[4] != version10 && start[4] != refusal {
		return errors.New(`it does not answer as MariaDB does: set ready.check = "tcp"`)
	}
	return nil
}
