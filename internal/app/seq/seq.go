// Package seq has the steps that an app's joins are made of. Each reads only as far as it is asked to.
package seq

import "iter"

// Map yields what convert makes of each item.
func Map[From, To any](items iter.Seq[From], convert func(From) To) iter.Seq[To] {
	return func(yield func(To) bool) {
		items(func(item From) bool { return yield(convert(item)) })
	}
}

// Filter yields the items that pass a test.
func Filter[T any](items iter.Seq[T], passes func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		items(func(item T) bool { return !passes(item) || yield(item) })
	}
}

// Each yields all that find gives for each of some keys in turn.
func Each[T any](keys []string, find func(key string) iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, key := range keys {
			for item := range find(key) {
				if !yield(item) {
					return
				}
			}
		}
	}
}
