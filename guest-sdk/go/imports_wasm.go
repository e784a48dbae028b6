package batchbox

// The host's functions, with their parameters flattened.

//go:wasmimport batchbox:plugin/log@1.0.0 write
func logWrite(level, text, length uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 input-count
func filesInputCount() uint32

//go:wasmimport batchbox:plugin/files@1.0.0 open-input
func filesOpenInput(index, answer uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 [method]input.name
func inputName(input, answer uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 [method]input.size
func inputSize(input uint32) uint64

//go:wasmimport batchbox:plugin/files@1.0.0 [method]input.read
func inputRead(input uint32, offset uint64, length, answer uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 [resource-drop]input
func inputDrop(input uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 open-output
func filesOpenOutput(answer uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 [method]output.append
func outputAppend(output, bytes, length uint32)

//go:wasmimport batchbox:plugin/files@1.0.0 [resource-drop]output
func outputDrop(output uint32)

//go:wasmimport batchbox:plugin/lines@1.0.0 next
func linesNext(answer uint32)

//go:wasmimport batchbox:plugin/lines@1.0.0 next-file
func linesNextFile() bool

//go:wasmimport batchbox:plugin/lines@1.0.0 tell
func linesTell(answer uint32)

//go:wasmimport batchbox:plugin/lines@1.0.0 seek
func linesSeek(file uint32, offset uint64, lines int64)

//go:wasmimport batchbox:plugin/lines@1.0.0 last
func linesLast(answer uint32)

//go:wasmimport batchbox:plugin/fields@1.0.0 select
func fieldsSelect(items, columns, columnCount, fields, fieldCount, answer uint32)

//go:wasmimport batchbox:plugin/step@1.0.0 stop-requested
func stepStopRequested() bool

//go:wasmimport batchbox:plugin/step@1.0.0 this-partition
func stepThisPartition(answer uint32)

//go:wasmimport batchbox:plugin/step@1.0.0 effect-key
func stepEffectKey(hasItem bool, item, answer uint32)

//go:wasmimport batchbox:plugin/step@1.0.0 publish
func stepPublish(name, nameLength, value, valueLength uint32)

//go:wasmimport batchbox:plugin/step@1.0.0 save
func stepSave(state, length uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 dialect
func sqlDialect(answer uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 query
func sqlQuery(text, length, items, columns, columnCount, maxBytes, answer uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 execute
func sqlExecute(text, length, items, columns, columnCount, answer uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 insert
func sqlInsert(table, length, items, columns, columnCount, answer uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 upsert
func sqlUpsert(table, length, key, keyCount, items, columns, columnCount, answer uint32)

//go:wasmimport batchbox:plugin/sql@1.0.0 update
func sqlUpdate(table, length, key, keyCount uint32, hasVersion bool, version, versionLength, items, columns, columnCount, answer uint32)

//go:wasmimport batchbox:plugin/runtime@1.0.0 set-current-item
func runtimeSetCurrentItem(hasIndex bool, index uint32)

//go:wasmimport batchbox:plugin/http@1.0.0 send
func httpSend(method, methodLength, url, urlLength, headers, headerCount, body, bodyLength uint32, hasInput bool, input, answer uint32)

//go:wasmimport batchbox:plugin/secrets@1.0.0 get
func secretsGet(name, length, answer uint32)

//go:wasmimport batchbox:plugin/commands@1.0.0 run
func commandsRun(name, length, arguments, count, answer uint32)

//go:wasmimport batchbox:plugin/queue@1.0.0 inspect
func queueInspect(name, length, answer uint32)

//go:wasmimport batchbox:plugin/queue@1.0.0 fetch
func queueFetch(name, length uint32, hasSubject bool, subject, subjectLength uint32, start uint64, most, waitMs, answer uint32)

//go:wasmimport batchbox:plugin/queue@1.0.0 publish
func queuePublish(messages, count, answer uint32)
