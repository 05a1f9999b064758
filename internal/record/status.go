package record

// A Status says why an account is not active, in the network's own word.
type Status string

// The statuses that the daemon tells apart. Any other hides like Inactive.
const (
	Active      Status = ""
	Inactive    Status = "inactive"
	Deactivated Status = "deactivated"
	Deleted     Status = "deleted"
	Takendown   Status = "takendown"
	Suspended   Status = "suspended"
	Tombstoned  Status = "tombstoned" // our word, since PLC has none
)

// StatusOf reads the active flag and optional status of an event or a PDS reply.
func StatusOf(active bool, status string) Status {
	const longest = 64
	switch {
	case active:
		return Active
	case status == "" || len(status) > longest:
		return Inactive
	}
	return Status(status)
}

// A Party can hide an account, and only it can show that account again.
type Party string

// The parties. Their names are part of the stored format.
const (
	ByPDS   Party = "pds"
	ByRelay Party = "relay"
	ByPLC   Party = "plc"
)

// Relayed says whose word a status is when a relay gives it. Some it can only pass on.
func (s Status) Relayed() Party {
	switch s {
	case Active:
		return ""
	case Deactivated, Deleted:
		return ByPDS
	}
	return ByRelay
}
