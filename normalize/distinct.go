package normalize

import "math/bits"

// usualWords is how many words a text may have before their scratch space leaves the stack.
const usualWords = 128

// distinct drops the repeats from items, in place, and keeps their order.
// Every record needs it, and a map is slower.
func distinct[T comparable](items []T, hash func(T) uint64) []T {
	size := 2 << bits.Len(uint(len(items)))
	// A slot has an item's place in kept, plus one.
	slots := append(make([]int32, 0, 4*usualWords), make([]int32, size)...)
	kept := items[:0]
	for _, item := range items {
		at := int(hash(item) & uint64(size-1))
		for slots[at] != 0 && kept[slots[at]-1] != item {
			at = (at + 1) & (size - 1)
		}
		if slots[at] == 0 {
			kept = append(kept, item)
			slots[at] = int32(len(kept))
		}
	}
	return kept
}
