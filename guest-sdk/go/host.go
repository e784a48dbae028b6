package batchbox

import (
	"fmt"
	"os"
)

// The host's interfaces, in the types of wire.go.
type hostCalls interface {
	log(level uint32, text string)
	files() []File
	read(file uint32, offset uint64, length uint32) []byte
	append(bytes []byte) bool
	nextLine() result[*string]
	nextFile() bool
	tell() place
	seek(to place)
	lastLine() *lastLine
	selectFields(items chunk, fields []wireField) result[selected]
	stopRequested() bool
	partition() *Partition
	effectKey(item int) string
	publish(name, value string)
	save(state string)
	dialect() *string
	query(text string, values chunk) result[rows]
	execute(text string, values chunk) result[[]result[uint64]]
	insert(table string, items chunk) result[[]failure]
	upsert(table string, key []string, items chunk) result[[]failure]
	update(table string, key []string, version string, items chunk) result[[]failure]
	send(method, url string, headers []header, body []byte, file *File) result[response]
	secret(name string) result[string]
	run(name string, arguments []string) result[Exit]
	inspectStream(name string) result[Extent]
	fetchMessages(name, subject string, start uint64, most, waitMs uint32) result[[]Incoming]
	publishMessages(messages []Outgoing) result[struct{}]
}

var host hostCalls = unitTest{}

// The host as a unit test sees it. What it lacks is a panic.
type unitTest struct{ hostCalls }

func (unitTest) log(_ uint32, text string) { fmt.Fprintln(os.Stderr, text) }
func (unitTest) stopRequested() bool       { return false }
func (unitTest) partition() *Partition     { return nil }
func (unitTest) effectKey(int) string      { return "0" }
func (unitTest) publish(_, _ string)       {}
func (unitTest) save(string)               {}
