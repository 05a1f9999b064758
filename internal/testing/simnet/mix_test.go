package simnet

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// Benchmark figures are comparable only while the workload stays the same.
func TestTheMixIsFixed(t *testing.T) {
	const want = "cfbbdf94d6e227c931e6181c627855ce721a8040264ae2ad3f0bbcb8c536d8eb"
	mix, sum := NewMix(1, 50), sha256.New()
	for range 5000 {
		sum.Write(mix.Next())
	}
	fmt.Fprint(sum, mix.Records(), mix.Shelves(), mix.Labels())
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != want {
		t.Errorf("the mix's hash is %s, want %s", got, want)
	}
}
