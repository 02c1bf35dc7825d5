package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// UsageQuery selects a period, and an app or all apps.
type UsageQuery struct {
	App   name.App
	Since time.Time // zero for the start of this month, in UTC
	Until time.Time // zero for now
}

// Usage is what instances have used in a period.
type Usage struct {
	Since      time.Time       `json:"since"`
	Until      time.Time       `json:"until"`
	Instances  []InstanceUsage `json:"instances"`  // by name; with removed instances that have used anything in the period
	Incomplete []string        `json:"incomplete"` // why some figures are missing
}

// InstanceUsage is what one instance has used.
type InstanceUsage struct {
	Instance       name.Instance `json:"instance"`
	Requests       int64         `json:"requests"` // visitors' requests and TCP connections
	BytesIn        int64         `json:"bytes_in"`
	BytesOut       int64         `json:"bytes_out"`
	AwakeSeconds   float64       `json:"awake_seconds"`
	CPUSeconds     float64       `json:"cpu_seconds"`
	MemoryGiBHours float64       `json:"memory_gib_hours"`
	// DiskBytes and BucketBytes are as last measured before the end of the period, and null if they had not been.
	DiskBytes   *int64 `json:"disk_bytes"`
	BucketBytes *int64 `json:"bucket_bytes"`
}
