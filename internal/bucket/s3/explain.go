package s3

import (
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/torpor-host/torpor/internal/bucket"
)

const maxRefusal = 16 << 10

var errNotS3 = errors.New("the server's answer is not one of S3's: check the endpoint")

// refusal is a response that is no success. The server's own message is left out, as it may quote the request.
type refusal struct {
	status int
	Code   string
}

func refusalOf(resp *http.Response) *refusal {
	r := &refusal{status: resp.StatusCode}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusal))
	_ = xml.Unmarshal(text, r) // Without a code, the status speaks.
	return r
}

// Is takes only the server's word for a missing object: a bare 404 can come from any proxy.
func (r *refusal) Is(target error) bool { return target == bucket.ErrNotFound && r.Code == "NoSuchKey" }

func (r *refusal) Error() string {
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
	return fmt.Sprintf("the server answers %d %.60q: check the endpoint, and the server's log", r.status, r.Code)
}

// statusOf returns zero unless the server has refused.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// isPassing reports whether another try may fare better than one with that status, or with none.
func isPassing(status int) bool {
	switch status {
	case 0, http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

func (b *Bucket) tooSlow() error {
	return fmt.Errorf("%s has not responded for %s: check the server and the network", b.base.Host, b.patience)
}

func (b *Bucket) unreachable(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (%w): name its authority's file in AWS_CA_BUNDLE", b.base.Host, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	// Not wrapped: a connection's EOF is not a stream's end.
	return errors.New(b.base.Host + " cannot be reached (" + err.Error() + "): check that the server runs, and the endpoint")
}
