package batchbox

// Every role is exported, and `batchbox plugin build` keeps those that the plugin has.

func describe(role string) uint32 {
	return give(exported.roles[role].describe())
}

func open(role string, settings, settingsLength uint32, hasState bool, state, stateLength uint32) uint32 {
	var saved *string
	if hasState {
		text := lift[string](state, stateLength)
		saved = &text
	}
	given := lift[string](settings, settingsLength)
	return done(func() error { return exported.roles[role].open(given, saved) })
}

func checkpoint(role string) uint32 {
	return give(guard(exported.roles[role].checkpoint))
}

func done(work func() error) uint32 {
	return give(guard(func() (struct{}, error) { return struct{}{}, work() }))
}

// answer gives a role's function its one argument.
func answer[Q, A any](work func(Q) (A, error), question Q) uint32 {
	return give(guard(func() (A, error) { return work(question) }))
}

func callsOf[C any](role string) C {
	return exported.roles[role].calls.(C)
}

// given leaves the call's chunk where it is, so that only the fields that are asked for are copied.
func given(items, columns, count uint32) selection {
	return func(fields []wireField) result[selected] { return selectAt(items, columns, count, fields) }
}

//go:wasmexport batchbox:plugin/reader@1.0.0#describe
func readerDescribe() uint32 { return describe("reader") }

//go:wasmexport batchbox:plugin/reader@1.0.0#open
func readerOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("reader", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/reader@1.0.0#checkpoint
func readerCheckpoint() uint32 { return checkpoint("reader") }

//go:wasmexport batchbox:plugin/reader@1.0.0#read
func readerRead(maxRecords, maxBytes uint32) uint32 {
	return answer(callsOf[readerCalls]("reader"), [2]int{int(maxRecords), int(maxBytes)})
}

//go:wasmexport batchbox:plugin/processor@1.0.0#describe
func processorDescribe() uint32 { return describe("processor") }

//go:wasmexport batchbox:plugin/processor@1.0.0#open
func processorOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("processor", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/processor@1.0.0#checkpoint
func processorCheckpoint() uint32 { return checkpoint("processor") }

//go:wasmexport batchbox:plugin/processor@1.0.0#process
func processorProcess(items, columns, count uint32) uint32 {
	return answer(callsOf[processorCalls]("processor").process, given(items, columns, count))
}

//go:wasmexport batchbox:plugin/processor@1.0.0#finish
func processorFinish() uint32 { return give(guard(callsOf[processorCalls]("processor").finish)) }

//go:wasmexport batchbox:plugin/writer@1.0.0#describe
func writerDescribe() uint32 { return describe("writer") }

//go:wasmexport batchbox:plugin/writer@1.0.0#open
func writerOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("writer", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/writer@1.0.0#checkpoint
func writerCheckpoint() uint32 { return checkpoint("writer") }

//go:wasmexport batchbox:plugin/writer@1.0.0#write
func writerWrite(items, columns, count uint32) uint32 {
	return answer(callsOf[writerCalls]("writer").write, given(items, columns, count))
}

//go:wasmexport batchbox:plugin/writer@1.0.0#finish
func writerFinish() uint32 { return done(callsOf[writerCalls]("writer").finish) }

//go:wasmexport batchbox:plugin/batchlet@1.0.0#describe
func batchletDescribe() uint32 { return describe("batchlet") }

//go:wasmexport batchbox:plugin/batchlet@1.0.0#open
func batchletOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("batchlet", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/batchlet@1.0.0#run
func batchletRun() uint32 { return give(guard(callsOf[func() (*string, error)]("batchlet"))) }

//go:wasmexport batchbox:plugin/decider@1.0.0#describe
func deciderDescribe() uint32 { return describe("decider") }

//go:wasmexport batchbox:plugin/decider@1.0.0#open
func deciderOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("decider", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/decider@1.0.0#decide
func deciderDecide(steps, count uint32) uint32 {
	return answer(callsOf[func([]Outcome) (string, error)]("decider"), lift[[]Outcome](steps, count))
}

//go:wasmexport batchbox:plugin/listener@1.0.0#describe
func listenerDescribe() uint32 { return describe("listener") }

//go:wasmexport batchbox:plugin/listener@1.0.0#open
func listenerOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("listener", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/listener@1.0.0#events
func listenerEvents() uint32 {
	return give(result[[]string]{Ok: callsOf[listenerCalls]("listener").events})
}

//go:wasmexport batchbox:plugin/listener@1.0.0#notify
func listenerNotify(event uint32) uint32 {
	return answer(callsOf[listenerCalls]("listener").notify, take[Event](event))
}

//go:wasmexport batchbox:plugin/checkpoint-policy@1.0.0#describe
func checkpointPolicyDescribe() uint32 { return describe("checkpoint-policy") }

//go:wasmexport batchbox:plugin/checkpoint-policy@1.0.0#open
func checkpointPolicyOpen(a, b uint32, c bool, d, e uint32) uint32 {
	return open("checkpoint-policy", a, b, c, d, e)
}

//go:wasmexport batchbox:plugin/checkpoint-policy@1.0.0#more
func checkpointPolicyMore(number, records, millis uint64) uint32 {
	return answer(callsOf[func(ChunkSoFar) (uint32, error)]("checkpoint-policy"), ChunkSoFar{number, records, millis})
}

//go:wasmexport batchbox:plugin/partitioner@1.0.0#describe
func partitionerDescribe() uint32 { return describe("partitioner") }

//go:wasmexport batchbox:plugin/partitioner@1.0.0#open
func partitionerOpen(a, b uint32, c bool, d, e uint32) uint32 {
	return open("partitioner", a, b, c, d, e)
}

//go:wasmexport batchbox:plugin/partitioner@1.0.0#plan
func partitionerPlan(threads uint32) uint32 {
	return answer(callsOf[func(int) ([]string, error)]("partitioner"), int(threads))
}

//go:wasmexport batchbox:plugin/reducer@1.0.0#describe
func reducerDescribe() uint32 { return describe("reducer") }

//go:wasmexport batchbox:plugin/reducer@1.0.0#open
func reducerOpen(a, b uint32, c bool, d, e uint32) uint32 { return open("reducer", a, b, c, d, e) }

//go:wasmexport batchbox:plugin/reducer@1.0.0#reduce
func reducerReduce(partitions, count uint32) uint32 {
	return answer(callsOf[func([]PartitionOutcome) (*string, error)]("reducer"), lift[[]PartitionOutcome](partitions, count))
}
