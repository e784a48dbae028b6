package batchbox

import (
	"io"
	"math/big"
	"testing"
)

// A host whose input is at its start, and which keeps what is saved.
type recorder struct {
	unitTest
	saved string
}

func (*recorder) tell() place         { return place{} }
func (*recorder) seek(place)          {}
func (r *recorder) save(state string) { r.saved = state }

func record(t *testing.T) *recorder {
	before, recording := host, &recorder{}
	t.Cleanup(func() { host = before })
	host = recording
	return recording
}

func readerOf[P any]() *Role {
	return Reader(func(*P) (struct{}, error) { return struct{}{}, io.EOF })
}

func readerState(state string) *string {
	state = `{"records":1,"input":{"file":0,"offset":0,"lines":0},"state":` + state + `}`
	return &state
}

func TestAReaderThatResumesFromANilStateGoesOnSavingIt(t *testing.T) {
	record(t)
	type plugin struct{ State []string }
	role := readerOf[plugin]()
	if err := role.open("{}", readerState("null")); err != nil {
		t.Fatal(err)
	}
	role.plugin.(*plugin).State = []string{"a"}
	if saved, _ := role.checkpoint(); saved != *readerState(`["a"]`) {
		t.Error(saved)
	}
}

func TestAReaderWithNoStateRefusesOne(t *testing.T) {
	record(t)
	if err := readerOf[struct{}]().open("{}", readerState(`{"page":2}`)); err == nil || toWire(err).Kind != "job.state" {
		t.Error(err)
	}
}

func TestSaveKeepsABigInteger(t *testing.T) {
	recording := record(t)
	var state struct{ Sum big.Int }
	state.Sum.SetInt64(12)
	if err := Save(state); err != nil || recording.saved != `{"Sum":12}` {
		t.Error(recording.saved, err)
	}
}
