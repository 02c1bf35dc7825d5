package s3

import (
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

const (
	maxRefusal = 16 << 10
	// maxQuoted is how many characters of a server's message an error quotes.
	maxQuoted = 240
)

var errNotS3 = errors.New("the server's answer is not one of S3's: check the endpoint")

// refusal is an unsuccessful response.
type refusal struct {
	status     int
	retryAfter time.Duration // zero if the server has named no time
	Code       string
	Message    string
}

func (b *Bucket) refusalOf(resp *http.Response) *refusal {
	r := &refusal{status: resp.StatusCode, retryAfter: retryAfter(resp.Header)}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal))
	_ = xml.Unmarshal(text, r) // If the body has no code, the status is reported alone.
	r.Code = b.quotable(r.Code)
	r.Message = b.quotable(r.Message)
	return r
}

var signature = regexp.MustCompile(`(?i)signature=[0-9a-f]+`)

// quotable makes a server's message safe to show. The message may repeat the
// request, including its credentials.
func (b *Bucket) quotable(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	for _, secret := range []string{b.keys.token, b.keys.secret, b.keys.id} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text = signature.ReplaceAllString(text, "Signature=***")
	if letters := []rune(text); len(letters) > maxQuoted {
		return string(letters[:maxQuoted]) + "..."
	}
	return text
}

// isThrottle reports whether the server has turned the request away because there are too many.
func (r *refusal) isThrottle() bool {
	return r.status == http.StatusTooManyRequests || r.Code == "SlowDown"
}

// Is matches [bucket.ErrNotFound] only if the server said NoSuchKey, because a
// bare 404 can come from any proxy.
func (r *refusal) Is(target error) bool { return target == bucket.ErrNotFound && r.Code == "NoSuchKey" }

func (r *refusal) Error() string {
	if r.Message == "" || r.Code == "NoSuchKey" {
		return r.advice()
	}
	return fmt.Sprintf("%s (it says %q)", r.advice(), r.Message)
}

// advice says what has gone wrong, and what the user can do about it.
func (r *refusal) advice() string {
	switch r.Code {
	case "NoSuchKey":
		return bucket.ErrNotFound.Error()
	case "NoSuchBucket":
		return "the server has no such bucket: create it, or correct --bucket"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		return "the server does not accept the credentials (" + r.Code + "): correct AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and restart the node"
	case "AccessDenied":
		return "the server denies access: let these credentials get, put, delete and list in the bucket"
	case "RequestTimeTooSkewed":
		return "this machine's clock is too far from the server's: set it"
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		return "the bucket is in another region: name that with region= in --bucket"
	}
	if r.status == http.StatusInsufficientStorage || r.Code == "QuotaExceeded" || r.Code == "XMinioAdminBucketQuotaExceeded" {
		return "the bucket is full: make room, or raise its quota"
	}
	if r.isThrottle() {
		return "the server asks for fewer requests: wait, or raise its limit"
	}
	return fmt.Sprintf("the server answers %d %.60q: check the endpoint, and the server's log", r.status, r.Code)
}

// statusOf returns the HTTP status if err is a refusal, and zero otherwise.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func (b *Bucket) tooSlow() error {
	return fmt.Errorf("%s has not responded for %s: check the server and the network", b.base.Host, b.timeout)
}

func (b *Bucket) unreachable(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (%w): name its authority's file in AWS_CA_BUNDLE", b.base.Host, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	// The error is not wrapped, so that a connection's EOF is not mistaken for the end of a stream.
	return errors.New(b.base.Host + " cannot be reached (" + err.Error() + "): check that the server runs, and the endpoint")
}
