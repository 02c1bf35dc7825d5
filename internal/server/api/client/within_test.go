package client

import (
	"net/http"
	"testing"
)

func TestPanicWithinEndsOnlyItsCall(t *testing.T) {
	node := Within(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("a bug") }))
	if _, err := node.Savings(t.Context()); err == nil {
		t.Error("got no error")
	}
}
