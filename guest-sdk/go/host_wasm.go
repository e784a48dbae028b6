package batchbox

type sandbox struct{}

func init() {
	host = sandbox{}
}

func (sandbox) log(level uint32, text string) {
	logWrite(level, lower(text), length(text))
	release()
}

func withInput(index uint32, work func(input uint32)) {
	input := *ask[*uint32](func(answer uint32) { filesOpenInput(index, answer) })
	defer inputDrop(input)
	work(input)
}

func (sandbox) files() (files []File) {
	for index := range filesInputCount() {
		withInput(index, func(input uint32) {
			name := ask[string](func(answer uint32) { inputName(input, answer) })
			files = append(files, File{Name: name, Size: int64(inputSize(input)), index: index})
		})
	}
	return files
}

func (sandbox) read(file uint32, offset uint64, count uint32) (bytes []byte) {
	withInput(file, func(input uint32) {
		bytes = ask[[]byte](func(answer uint32) { inputRead(input, offset, count, answer) })
	})
	return bytes
}

func (sandbox) append(bytes []byte) bool {
	output := ask[*uint32](func(answer uint32) { filesOpenOutput(answer) })
	if output != nil {
		outputAppend(*output, lower(bytes), length(bytes))
		outputDrop(*output)
	}
	return output != nil
}

func (sandbox) nextLine() result[*string] {
	return ask[result[*string]](func(answer uint32) { linesNext(answer) })
}

func (sandbox) nextFile() bool      { return linesNextFile() }
func (sandbox) tell() place         { return ask[place](func(answer uint32) { linesTell(answer) }) }
func (sandbox) seek(to place)       { linesSeek(to.File, to.Offset, to.Lines) }
func (sandbox) lastLine() *lastLine { return ask[*lastLine](func(answer uint32) { linesLast(answer) }) }
func (sandbox) stopRequested() bool { return stepStopRequested() }
func (sandbox) dialect() *string    { return ask[*string](func(answer uint32) { sqlDialect(answer) }) }

func (sandbox) selectFields(items chunk, fields []wireField) result[selected] {
	return selectAt(items.Len, lower(items.Columns), length(items.Columns), fields)
}

func selectAt(items, columns, count uint32, fields []wireField) result[selected] {
	return ask[result[selected]](func(answer uint32) {
		fieldsSelect(items, columns, count, lower(fields), length(fields), answer)
	})
}

func (sandbox) partition() *Partition {
	return ask[*Partition](func(answer uint32) { stepThisPartition(answer) })
}

func (sandbox) effectKey(item int) string {
	return ask[string](func(answer uint32) { stepEffectKey(item >= 0, uint32(max(item, 0)), answer) })
}

func (sandbox) publish(name, value string) {
	stepPublish(lower(name), length(name), lower(value), length(value))
	release()
}

func (sandbox) save(state string) {
	stepSave(lower(state), length(state))
	release()
}

func (sandbox) query(text string, values chunk) result[rows] {
	return ask[result[rows]](func(answer uint32) {
		sqlQuery(lower(text), length(text), values.Len, lower(values.Columns), length(values.Columns), 1<<32-1, answer)
	})
}

func (sandbox) execute(text string, values chunk) result[[]result[uint64]] {
	return ask[result[[]result[uint64]]](func(answer uint32) {
		sqlExecute(lower(text), length(text), values.Len, lower(values.Columns), length(values.Columns), answer)
	})
}

func (sandbox) insert(table string, items chunk) result[[]failure] {
	return ask[result[[]failure]](func(answer uint32) {
		sqlInsert(lower(table), length(table), items.Len, lower(items.Columns), length(items.Columns), answer)
	})
}

func (sandbox) upsert(table string, key []string, items chunk) result[[]failure] {
	return ask[result[[]failure]](func(answer uint32) {
		sqlUpsert(lower(table), length(table), lower(key), length(key),
			items.Len, lower(items.Columns), length(items.Columns), answer)
	})
}

func (sandbox) update(table string, key []string, version string, items chunk) result[[]failure] {
	return ask[result[[]failure]](func(answer uint32) {
		sqlUpdate(lower(table), length(table), lower(key), length(key), version != "", lower(version), length(version),
			items.Len, lower(items.Columns), length(items.Columns), answer)
	})
}

func (sandbox) send(method, url string, headers []header, body []byte, file *File) result[response] {
	var input uint32
	if file != nil {
		input = file.index
	}
	runtimeSetCurrentItem(current.item >= 0, uint32(max(current.item, 0)))
	return ask[result[response]](func(answer uint32) {
		httpSend(lower(method), length(method), lower(url), length(url), lower(headers), length(headers),
			lower(body), length(body), file != nil, input, answer)
	})
}

func (sandbox) secret(name string) result[string] {
	return ask[result[string]](func(answer uint32) { secretsGet(lower(name), length(name), answer) })
}

func (sandbox) run(name string, arguments []string) result[Exit] {
	return ask[result[Exit]](func(answer uint32) {
		commandsRun(lower(name), length(name), lower(arguments), length(arguments), answer)
	})
}

func (sandbox) inspectStream(name string) result[Extent] {
	return ask[result[Extent]](func(answer uint32) { queueInspect(lower(name), length(name), answer) })
}

func (sandbox) fetchMessages(name, subject string, start uint64, most, waitMs uint32) result[[]Incoming] {
	return ask[result[[]Incoming]](func(answer uint32) {
		queueFetch(lower(name), length(name), subject != "", lower(subject), length(subject), start, most, waitMs, answer)
	})
}

func (sandbox) publishMessages(messages []Outgoing) result[struct{}] {
	return ask[result[struct{}]](func(answer uint32) { queuePublish(lower(messages), length(messages), answer) })
}
