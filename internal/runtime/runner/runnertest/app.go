package runnertest

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	appVariable = "RUNNERTEST_APP"
	greeting    = "hello"

	dialArgument = "dial"
	connected    = "connected"
	unanswered   = "unanswered"
)

// App never returns if this process was started as the app under test, which
// greets each connection. Its arguments may include:
//
//	regroup   leave the process group
//	daemon    leave the session
//	stubborn  ignore SIGTERM
//
// With the arguments of [DialCommand] it is a client instead.
func App() {
	if os.Getenv(appVariable) == "" {
		return
	}
	time.AfterFunc(2*Timeout, func() { os.Exit(1) }) // In case the test has died.
	if len(os.Args) == 4 && os.Args[1] == dialArgument {
		fmt.Println(dial(os.Args[2], os.Args[3]))
		os.Exit(0)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	var err error
	if slices.Contains(os.Args, "regroup") {
		err = syscall.Setpgid(0, 0)
	} else if slices.Contains(os.Args, "daemon") {
		_, err = syscall.Setsid()
	}
	if err != nil {
		log.Fatal(err)
	}
	l, err := listen()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.WriteString(conn, greeting)
			_ = conn.Close()
		}
	}()
	for range signals {
		if !slices.Contains(os.Args, "stubborn") {
			fmt.Println("terminated")
			os.Exit(0)
		}
	}
}

func listen() (net.Listener, error) {
	switch {
	case os.Getenv("LISTEN_FDS") == "1" && os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()):
		return net.FileListener(os.NewFile(3, "listener"))
	case os.Getenv("SOCKET") != "":
		return net.Listen("unix", os.Getenv("SOCKET"))
	}
	return net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
}

func dial(address, timeout string) string {
	limit, err := time.ParseDuration(timeout)
	if err == nil {
		_, err = net.DialTimeout("tcp", address, limit)
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return unanswered
	}
	if err != nil {
		return err.Error()
	}
	return connected
}
