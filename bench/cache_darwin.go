package main

import "errors"

func cachedBytes(string) (int64, error) { return 0, errors.ErrUnsupported }

func uncache(string) error { return errors.ErrUnsupported }
