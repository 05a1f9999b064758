package record

// A KeyType is the kind of Redis value that a public key is.
type KeyType uint8

// The types of public key.
const (
	Set KeyType = iota
	SortedSet
	Hash
)

// A PublicKey is a Redis key that other programs read. Its Kind is a word of ours, such as "label", and its Name is any text.
type PublicKey struct {
	Kind, Name string
	Type       KeyType
}

// String is the key, less the store's prefix.
func (k PublicKey) String() string { return k.Kind + ":" + k.Name }

// A Member is one of a set, one of a sorted set with its score in decimal, or a hash's field with its value.
type Member struct{ Name, Value string }

// A KeyChange alters one public key.
type KeyChange struct {
	PublicKey
	// Clear deletes the key first.
	Clear  bool
	Put    []Member
	Remove []string // none is in Put
}

// A Drift is how a public key differs from the index, or some of that.
type Drift struct {
	PublicKey
	// Missing has the members that the key lacks, and Extra those that it should not have. One with a wrong value is in both.
	Missing, Extra []string
	// WrongType says that the key holds something else altogether.
	WrongType bool
}
