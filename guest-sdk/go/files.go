package batchbox

import (
	"io"
	"strings"
)

// Input is the lines of the files that `input` names. A reader's place in them is saved for it.
type Input struct {
	lineNumber int64
	// In a test, the text that is still to be read.
	given *string
}

// NewInput stands in for them in a test.
func NewInput(text string) Input {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	return Input{given: &text}
}

func (r *Role) input() *Input {
	if input, ok := r.field("Input").(*Input); ok {
		return input
	}
	return &Input{}
}

// Line returns the next line without its line break, or [io.EOF] at the end of the current file.
func (in *Input) Line() (string, error) {
	var next result[*string]
	if in.given == nil {
		next = host.nextLine()
	} else if *in.given != "" {
		next.Ok = new(string)
		*next.Ok, *in.given, _ = strings.Cut(*in.given, "\n")
	}
	line, err := next.get()
	if line != nil || next.Err.Kind == "data.encoding" {
		in.lineNumber++
	}
	if line != nil {
		return *line, nil
	}
	if err == nil {
		err = io.EOF
	}
	return "", err
}

// LineNumber is that of the line that was read last, from 1.
func (in *Input) LineNumber() int64 {
	return in.lineNumber
}

// NextFile moves to the next file, if there is one. In a reader, returning [io.EOF] does this.
func (in *Input) NextFile() bool {
	more := in.given == nil && host.nextFile()
	if more {
		in.lineNumber = 0
	}
	return more
}

// Files is for input that is not text. A reader keeps its place in them in its own state.
func (in *Input) Files() []File {
	return host.files()
}

// A File is one of the inputs, as an [io.ReaderAt].
type File struct {
	Name  string
	Size  int64
	index uint32
}

// ReadAt fills bytes from the offset on.
func (f File) ReadAt(bytes []byte, offset int64) (count int, _ error) {
	for count < len(bytes) {
		read := host.read(f.index, uint64(offset)+uint64(count), uint32(min(len(bytes)-count, 1<<20)))
		if len(read) == 0 {
			return count, io.EOF
		}
		count += copy(bytes[count:], read)
	}
	return count, nil
}

// Output is the file that `output` names, as an [io.Writer].
type Output struct {
	pending []byte
	direct  bool
}

func (r *Role) output() *Output {
	if output, ok := r.field("Output").(*Output); ok {
		return output
	}
	return &Output{}
}

func (o *Output) Write(bytes []byte) (int, error) {
	o.pending = append(o.pending, bytes...)
	if o.direct {
		return len(bytes), o.handOver(nil)
	}
	return len(bytes), nil
}

// String returns, in a test, what was written.
func (o *Output) String() string {
	return string(o.pending)
}

// handOver gives the host what is pending, unless the work that wrote it has failed.
func (o *Output) handOver(failed error) error {
	if failed == nil && len(o.pending) > 0 && !host.append(o.pending) {
		return Errorf("job.settings", "the plugin was given no `output`")
	}
	o.pending = o.pending[:0]
	return failed
}
