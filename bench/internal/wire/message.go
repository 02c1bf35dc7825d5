// Package wire holds the benchmarks' HTTP messages, and reads just enough HTTP
// to check them. It is cheap, so that the CPU goes to the proxy being measured.
package wire

import "fmt"

const (
	digits = "0123456789"
	// Page is the body of every response: 100 bytes.
	Page = digits + digits + digits + digits + digits + digits + digits + digits + digits + digits
	// Form is the body of every POST.
	Form = "name=visitor&message=a+few+words+for+the+guestbook&submit=Sign"
)

const requestHeaders = "Host: %s\r\nUser-Agent: torpor-bench\r\nAccept: */*\r\n"

// Get returns a GET request for host.
func Get(host string) []byte { return GetPath(host, "/") }

// GetPath returns a GET request for a path.
func GetPath(host, path string) []byte {
	return fmt.Appendf(nil, "GET %s HTTP/1.1\r\n"+requestHeaders+"\r\n", path, host)
}

// Post returns a request that posts [Form] to host.
func Post(host string) []byte {
	return fmt.Appendf(nil, "POST / HTTP/1.1\r\n"+requestHeaders+
		"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s", host, len(Form), Form)
}

// Put returns a PUT request with no body.
func Put(host, path string) []byte {
	return fmt.Appendf(nil, "PUT %s HTTP/1.1\r\n"+requestHeaders+"Content-Length: 0\r\n\r\n", path, host)
}

// Response returns a response with a status such as "200 OK".
func Response(status, body string) []byte {
	return fmt.Appendf(nil, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
}
