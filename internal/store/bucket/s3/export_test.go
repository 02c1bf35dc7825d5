package s3

import "time"

func (b *Bucket) SetPatience(d time.Duration) { b.timeout = d }
