package batchbox

import "encoding/json"

// These are the records of wit/types.wit, which documents each field.

// JSON is one JSON document, as text.
type JSON string

// Into decodes it as [json.Unmarshal] does.
func (j JSON) Into(value any) error {
	return json.Unmarshal([]byte(j), value)
}

// Counts are of committed work.
type Counts struct {
	Read, Written, Filtered, Skipped, Commits, Rollbacks int64
}

// An Outcome is how a job, a step or a partition is doing, or how it ended.
type Outcome struct {
	Name, Status, ExitStatus string
	Error                    *string
	Counts                   Counts
	Published                JSON
}

// A PartitionOutcome has the saved state of the reader, each processor and each writer.
type PartitionOutcome struct {
	Number  uint32
	Values  JSON
	Outcome Outcome
	States  []*JSON
}

// An Event is something that a listener hears of.
type Event struct {
	Kind      string
	Partition *uint32
	Outcome   Outcome
	Reject    *JSON
}

// ChunkSoFar is the chunk that a checkpoint policy is asked about.
type ChunkSoFar struct {
	Number, Records, ElapsedMillis uint64
}

func exitStatus(status string, err error) (*string, error) {
	if status == "" {
		return nil, err
	}
	return &status, err
}

// Batchlet does a step's work in one call, and may return its exit status.
func Batchlet[P any](run func(*P) (string, error)) *Role {
	role, plugin := newRole[P]("batchlet", ifStateful)
	// Whenever the method saves its state, all that it has written is with the host.
	role.output().direct = true
	role.calls = func() (*string, error) { return exitStatus(run(plugin)) }
	return role
}

// Decider picks the way on from a decision.
func Decider[P any](decide func(*P, []Outcome) (string, error)) *Role {
	role, plugin := newRole[P]("decider", never)
	role.calls = func(steps []Outcome) (string, error) { return decide(plugin, steps) }
	return role
}

type listenerCalls struct {
	events []string
	notify func(Event) (*string, error)
}

// Listener hears of the events of these kinds, and may return an exit status.
func Listener[P any](notify func(*P, Event) (string, error), events ...string) *Role {
	role, plugin := newRole[P]("listener", never)
	role.calls = listenerCalls{events, func(event Event) (*string, error) { return exitStatus(notify(plugin, event)) }}
	return role
}

// CheckpointPolicy returns how many more records a chunk gets.
func CheckpointPolicy[P any](more func(*P, ChunkSoFar) (int, error)) *Role {
	role, plugin := newRole[P]("checkpoint-policy", never)
	role.calls = func(chunk ChunkSoFar) (uint32, error) {
		count, err := more(plugin, chunk)
		return uint32(min(max(int64(count), 0), 1<<32-1)), err
	}
	return role
}

// Partitioner is told the number of threads, and returns the values of each partition, which become JSON objects.
func Partitioner[P, V any](plan func(*P, int) ([]V, error)) *Role {
	role, plugin := newRole[P]("partitioner", never)
	role.calls = func(threads int) (texts []string, err error) {
		partitions, err := plan(plugin, threads)
		for i := 0; i < len(partitions) && err == nil; i++ {
			var text string
			text, err = toJSON(partitions[i])
			texts = append(texts, text)
		}
		return texts, err
	}
	return role
}

// Reducer sums up a partitioned step, and may return its exit status.
func Reducer[P any](reduce func(*P, []PartitionOutcome) (string, error)) *Role {
	role, plugin := newRole[P]("reducer", never)
	role.calls = func(partitions []PartitionOutcome) (*string, error) { return exitStatus(reduce(plugin, partitions)) }
	return role
}
