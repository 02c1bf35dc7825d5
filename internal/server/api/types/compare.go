package types

// Comparison asks what a deploy would meet, before anything is uploaded. Every field may be left out.
type Comparison struct {
	Manifest string `json:"manifest,omitzero"` // the text of a manifest
	Digest   string `json:"digest,omitzero"`   // the digest of the bundle that has it
	Preview  string `json:"preview,omitzero"`  // the name of the preview to deploy to, without its app
}

// Compared is the answer to a [Comparison].
type Compared struct {
	// Refusals has a sentence for each of the manifest's mounts, devices and powers that the node does not allow.
	Refusals []string `json:"refusals"`
	// IsInstalled says that the bundle has been shipped, and that the instance has a release which runs the same thing.
	IsInstalled bool   `json:"is_installed"`
	HasKeptData bool   `json:"has_kept_data"` // data was kept from an earlier instance of the same name
	MaxBytes    int64  `json:"max_bytes"`     // the most that the files of a bundle may have
	Domain      string `json:"domain"`        // the domain in which every app has a host
}
