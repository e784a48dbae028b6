package batchbox

// An Extent is the sequence numbers that a stream has. Created tells it from an earlier one of its name.
type Extent struct {
	Created     int64
	First, Last uint64
}

// Incoming is a message of a stream.
type Incoming struct {
	Sequence uint64
	Subject  string
	Body     []byte
}

// Outgoing is a message to publish. A stream drops a repeat of its ID, for which [EffectKey] serves.
type Outgoing struct {
	Subject, ID string
	Body        []byte
}

// InspectStream asks the NATS server that the plugin's `queue` key names.
func InspectStream(stream string) (Extent, error) {
	return host.inspectStream(stream).get()
}

// FetchMessages returns the next ones from start on, of one subject unless that is empty. It returns none only if
// there have been none for waitMs.
func FetchMessages(stream, subject string, start uint64, most, waitMs uint32) ([]Incoming, error) {
	return host.fetchMessages(stream, subject, start, most, waitMs).get()
}

// PublishMessages returns once a stream has each. It happens at least once.
func PublishMessages(messages ...Outgoing) error {
	_, err := host.publishMessages(messages).get()
	return err
}
