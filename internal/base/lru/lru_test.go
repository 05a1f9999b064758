package lru

import "testing"

func kept(c *Cache[rune, int]) (keys string) {
	for _, key := range "abcd" {
		if _, ok := c.Peek(key); ok {
			keys += string(key)
		}
	}
	return keys
}

func TestTheLeastRecentlyUsedMakeRoom(t *testing.T) {
	c := New[rune, int](10)
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"two that fit", func() { c.Add('a', 1, 4); c.Add('b', 2, 4) }, "ab"},
		{"a use saves the older", func() { c.Get('a'); c.Add('c', 3, 4) }, "ac"},
		{"a peek does not", func() { c.Peek('a'); c.Add('d', 4, 4) }, "cd"},
		{"a new value gives back the old weight", func() { c.Add('d', 5, 1); c.Add('a', 6, 5) }, "acd"},
		{"so does a removal", func() { c.Remove('a'); c.Add('b', 7, 5) }, "bcd"},
		{"one that is too heavy stays alone", func() { c.Add('a', 8, 11) }, "a"},
		{"all the room returns", func() { c.Remove('a'); c.Add('b', 9, 5); c.Add('c', 10, 5) }, "bc"},
	} {
		step.do()
		if got := kept(c); got != step.want {
			t.Fatalf("%s: kept %q, want %q", step.name, got, step.want)
		}
	}
}

func TestObtainCreatesOnce(t *testing.T) {
	c := New[rune, int](1)
	made := 0
	create := func() int {
		made++
		return made
	}
	if first, again := c.Obtain('a', 1, create), c.Obtain('a', 1, create); first != 1 || again != 1 {
		t.Errorf("got %d and then %d", first, again)
	}
}
