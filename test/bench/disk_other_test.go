//go:build !linux || !(amd64 || arm64)

package bench

import (
	"errors"
	"testing"
)

func needDisk(b *testing.B, _ string) { b.Skip("counting disk reads needs Linux on amd64 or arm64") }

func evict(string) error { return errors.ErrUnsupported }
