// Command witness is a container's program that tells a test what it sees. Its arguments are steps, which it takes in order:
//
//	serve             answer questions over HTTP on port 8080, and echo UDP on port 5353, until a signal comes
//	append FILE TEXT  add a line to a file
//	need PATH         exit with status 1 unless a file exists
//	fetch URL         exit with status 1 unless a URL answers
//	sleep DURATION    wait
//	spin FILE         use the CPU whenever a file exists, for ever
//	trap FILE         wait for a signal, and add its name to a file
//	exit STATUS       exit
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	args := os.Args[1:]
	next := func() (arg string) {
		arg, args = args[0], args[1:]
		return arg
	}
	for len(args) > 0 {
		var err error
		switch step := next(); step {
		case "serve":
			go echoUDP()
			err = http.ListenAndServe(":8080", http.HandlerFunc(answer))
		case "append":
			err = appendLine(next(), next())
		case "need":
			_, err = os.Stat(next())
		case "fetch":
			_, err = fetch(next())
		case "sleep":
			pause, _ := time.ParseDuration(next())
			time.Sleep(pause)
		case "spin":
			spin(next())
		case "trap":
			signals := make(chan os.Signal, 1)
			signal.Notify(signals, syscall.SIGTERM, syscall.SIGALRM)
			err = appendLine(next(), (<-signals).String())
		case "exit":
			status, _ := strconv.Atoi(next())
			os.Exit(status)
		default:
			err = fmt.Errorf("there is no step %s", step)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

func spin(file string) {
	for {
		if _, err := os.Stat(file); err != nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func appendLine(file, text string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(f, text); err != nil {
		return err
	}
	return f.Close()
}

func fetch(url string) (string, error) {
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func echoUDP() {
	conn, err := net.ListenPacket("udp", ":5353")
	for packet := make([]byte, 100); err == nil; {
		var n int
		var from net.Addr
		if n, from, err = conn.ReadFrom(packet); err == nil {
			_, err = conn.WriteTo(packet[:n], from)
		}
	}
}

// answer answers /QUESTION?SUBJECT. Any failure is the word "no", since its details may differ from one network to another.
func answer(w http.ResponseWriter, r *http.Request) {
	text, err := look(strings.TrimPrefix(r.URL.Path, "/"), r.URL.RawQuery)
	if err != nil {
		log.Print(err)
		text = "no"
	}
	_, _ = io.WriteString(w, strings.Join(strings.Fields(text), " "))
}

func look(question, subject string) (string, error) {
	switch question {
	case "ask":
		return fetch("http://" + subject)
	case "quit":
		os.Exit(0)
	case "env":
		return os.Getenv(subject), nil
	case "read":
		text, err := os.ReadFile(subject)
		return string(text), err
	case "write":
		return "yes", appendLine(subject, "written")
	case "remove":
		return "yes", os.Remove(subject)
	case "mode":
		info, err := os.Stat(subject)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%o %d", info.Mode().Perm(), info.Sys().(*syscall.Stat_t).Uid), nil
	case "address":
		found, err := net.LookupHost(subject)
		return strings.Join(found, " "), err
	case "status":
		text, err := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(text), subject+":")
		line, _, _ := strings.Cut(rest, "\n")
		return line, err
	case "process":
		var files syscall.Rlimit
		err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
		host, _ := os.Hostname()
		dir, _ := os.Getwd()
		return fmt.Sprintf("host=%s dir=%s uid=%d first=%t files=%d", host, dir, os.Getuid(), os.Getpid() == 1, files.Max), err
	}
	return "/" + question, nil
}
