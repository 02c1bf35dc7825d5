package handshake

import "github.com/torpor-host/torpor/internal/core/manifest"

// dialect has the names that differ between the two forms of the handshake. The
// path differs too, but the manifest supplies that.
type dialect struct {
	header          string
	tokenType       string
	issuer          string
	audience        string
	subjectVariable string
	keysVariable    string
}

func dialectOf(h *manifest.Handshake) dialect {
	if h.Dialect == manifest.DialectPaperclip {
		return dialect{
			header:          "X-Paperclip-Cloud-Control",
			tokenType:       "paperclip-cloud-control+jwt",
			issuer:          "paperclip-cloud",
			audience:        "paperclip-cloud-control/v1",
			subjectVariable: "PAPERCLIP_CLOUD_STACK_ID",
			keysVariable:    "PAPERCLIP_CLOUD_RUNTIME_IDENTITY_JWKS",
		}
	}
	return dialect{
		header:          "Torpor-Control",
		tokenType:       "torpor-control+jwt",
		issuer:          "torpor",
		audience:        "torpor-control/v1",
		subjectVariable: "TORPOR_INSTANCE",
		keysVariable:    "TORPOR_JWKS",
	}
}
