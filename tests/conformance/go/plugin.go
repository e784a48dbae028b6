// The plugin that `tests/languages.rs` describes.
package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	bb "batchbox"
)

type Settings struct {
	Does    string      `json:"does,omitempty"`
	FeeRate *bb.Decimal `json:"fee-rate"`
	Since   *bb.Date
	URL     string `json:"url,omitempty" about:"The target of the requests."`
}

type Totals struct {
	Count int64      `json:"count"`
	Sum   bb.Decimal `json:"sum"`
}

type Every struct {
	ID     int64
	Text   *string
	Whole  *int64      `batchbox:",optional"`
	Real   *float64    `batchbox:",optional"`
	Flag   *bool       `batchbox:",optional"`
	Amount *bb.Decimal `batchbox:",optional"`
	Day    *bb.Date    `batchbox:",optional"`
	Moment *time.Time  `batchbox:",optional"`
	Blob   *[]byte     `batchbox:",optional"`
	Doc    *bb.JSON    `batchbox:",optional"`
}

type Line struct {
	ID   int64
	Text string
}

type Processor struct {
	Settings Settings
	State    Totals
	buffer   [1]byte
}

type Key struct {
	Number int `batchbox:"id"`
}

type EvenFilter struct{}

func (*EvenFilter) IsEven(key Key) (bool, error) {
	return key.Number%2 == 0, nil
}

// Open replaces the processor with a filter on request, because a component has only one processor.
func (p *Processor) Open() error {
	if p.Settings.Does == "filter" {
		bb.Export("conformance", "0.1.0", bb.Filter((*EvenFilter).IsEven))
	}
	return nil
}

// postItem sends two requests to one URL. Their bodies differ on every attempt.
func postItem(url string, id int64) {
	if url == "" {
		return
	}
	for _, entry := range []string{"debit", "credit"} {
		must(bb.Send(bb.Request{Method: "POST", URL: url, Body: fmt.Append(nil, entry, " ", id, " ", rand.Float64())}))
	}
}

func (p *Processor) Process(item Every) ([]Every, error) {
	text := ""
	if item.Text != nil {
		text = *item.Text
	}
	switch text {
	case "drop":
		return nil, bb.ErrDrop
	case "refuse":
		return nil, bb.Errorf("data.refused", "não 🙅").InField("text")
	case "throw":
		return nil, errors.New("plain error")
	}
	p.State.Count++
	postItem(p.Settings.URL, item.ID)
	if text == "random" {
		item.Real = new(rand.Float64())
	}
	if text == "alias" {
		p.buffer[0] = byte(item.ID)
		item.Whole = &p.State.Count
		item.Blob = new(p.buffer[:])
		item.Moment = new(time.Unix(item.ID, 0))
	}
	if text == "crash" {
		panic("a bug")
	}
	if item.Amount != nil && p.Settings.FeeRate != nil {
		p.State.Sum = p.State.Sum.Add(item.Amount.Mul(*p.Settings.FeeRate).Round(2, bb.HalfEven))
	}
	if text == "twice" {
		return []Every{item, item}, nil
	}
	return []Every{item}, nil
}

func (p *Processor) Finish() ([]Every, error) {
	return []Every{{Whole: &p.State.Count, Amount: &p.State.Sum, Day: p.Settings.Since}}, nil
}

type Reader struct {
	Settings Settings
	Input    bb.Input
}

func (r *Reader) Read() (Line, error) {
	if r.Settings.Does == "stick" {
		return Line{}, bb.Errorf("data.parse", "it never moves on")
	}
	line, err := r.Input.Line()
	if err != nil {
		return Line{}, err
	}
	if line == "end" {
		return Line{}, io.EOF
	}
	if line == "cut" {
		return Line{}, fmt.Errorf("no answer: %w", io.EOF)
	}
	number, text, ok := strings.Cut(line, ";")
	if !ok {
		return Line{}, bb.Errorf("data.parse", "no semicolon")
	}
	id, err := strconv.ParseInt(number, 10, 64)
	return Line{id, text}, err
}

type Writer struct {
	Settings Settings
	State    Totals
	Output   bb.Output
}

func (w *Writer) Start() error {
	_, err := fmt.Fprintln(&w.Output, "début")
	return err
}

func (w *Writer) Write(line Line) error {
	fmt.Fprintf(&w.Output, "%d|%s\n", line.ID, line.Text)
	postItem(w.Settings.URL, line.ID)
	if w.Settings.Does == "sql" {
		if _, err := bb.Execute("insert into lines values (:id, :text)", line); err != nil {
			return err
		}
	}
	if line.Text == "refuse" {
		return bb.Errorf("data.refused", "not this one")
	}
	w.State.Count++
	return nil
}

func (w *Writer) Finish() error {
	_, err := fmt.Fprintln(&w.Output, w.State.Count, "lines")
	return err
}

type Batchlet struct {
	Settings Settings
	State    Totals
	Input    bb.Input
	Output   bb.Output
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (b *Batchlet) Run() (string, error) {
	switch b.Settings.Does {
	case "count":
		for b.State.Count < 3 && !bb.StopRequested() {
			b.State.Count++
			fmt.Fprintln(&b.Output, b.State.Count)
			check(bb.Save(b.State))
		}
		bb.Warnf("counted")
		check(bb.Publish("first", must(b.Input.Line())))
	case "post":
		for b.State.Count < 3 {
			for _, request := range []bb.Request{{Body: []byte("a")}, {Body: []byte("a")}, {File: &b.Input.Files()[0]}} {
				request.Method, request.URL = "POST", b.Settings.URL
				if must(bb.Send(request)).Status != 200 {
					return "", bb.Errorf("job.http", "refused")
				}
			}
			b.State.Count++
			check(bb.Save(b.State))
		}
	case "copy":
		file := b.Input.Files()[0]
		must(io.Copy(&b.Output, io.NewSectionReader(file, 0, file.Size)))
	case "sql":
		check(bb.Insert("lines", Line{1, "a"}, Line{2, "b"}))
		check(bb.Upsert("lines", nil, Line{2, "é"}, Line{3, "c"}))
		check(bb.Update("lines", nil, "", Line{1, "z"}))
		fmt.Fprintln(&b.Output, bb.Dialect(), must(bb.Execute("delete from lines where id = :id", Line{ID: 3})))
		for _, row := range must(bb.Query[Line]("select id, text from lines order by id", nil)) {
			fmt.Fprintln(&b.Output, row.ID, row.Text)
		}
		check(bb.Insert("copies", must(bb.Query[Every]("select * from every", nil))...))
	case "queue":
		sent := bb.Outgoing{Subject: "pay.a", ID: "one", Body: []byte("héllo")}
		check(bb.PublishMessages(sent, sent))
		extent := must(bb.InspectStream("pay"))
		message := must(bb.FetchMessages("pay", "pay.*", extent.First, 10, 0))[0]
		fmt.Fprintf(&b.Output, "%d %d %d %s %s", extent.First, extent.Last, message.Sequence, message.Subject, message.Body)
	default:
		headers := map[string]string{"x-token": must(bb.Secret("token")), "x-key": bb.EffectKey()}
		response := must(bb.Send(bb.Request{Method: "POST", URL: b.Settings.Does, Headers: headers, Body: []byte("héllo")}))
		exit := must(bb.Run("echo", "a b"))
		_, denied := bb.Secret("other")
		fmt.Fprintf(&b.Output, "%d %s %s %s %d %s", response.Status, response.Headers["link"], response.Body, denied.(*bb.Error).Kind, *exit.Code, exit.Output)
	}
	return "DONE", nil
}

type Control struct{ skips int }

func (*Control) Plan(threads int) ([]map[string]string, error) {
	return []map[string]string{{"file": "a"}, {"file": "b"[:min(threads, 1)]}}, nil
}

func (*Control) More(chunk bb.ChunkSoFar) (int, error) {
	partition := bb.ThisPartition()
	if partition == nil {
		return 1 << 32, nil
	}
	return int(partition.Number+partition.Count) + int(chunk.Number) - int(chunk.Records), nil
}

func (c *Control) Notify(event bb.Event) (string, error) {
	if event.Reject == nil {
		return fmt.Sprint(event.Outcome.ExitStatus, " ", c.skips), nil
	}
	var reject struct{ Kind string }
	check(event.Reject.Into(&reject))
	c.skips++
	fmt.Println(reject.Kind, "in", *event.Partition)
	return "", nil
}

func (*Control) Reduce(partitions []bb.PartitionOutcome) (string, error) {
	last := partitions[len(partitions)-1]
	var totals Totals
	var values struct{ File string }
	check(errors.Join(last.States[1].Into(&totals), last.Values.Into(&values)))
	return fmt.Sprint(last.Number, " ", values.File, " ", last.Outcome.Counts.Commits), bb.Publish("counted", totals.Count)
}

func (*Control) Decide(steps []bb.Outcome) (string, error) {
	var published struct{ Counted int }
	err := steps[0].Published.Into(&published)
	return fmt.Sprint(steps[0].Name, " ", steps[0].Counts.Read, " ", published.Counted), err
}

func init() {
	bb.Export("conformance", "0.1.0",
		bb.Expander((*Processor).Process), bb.Reader((*Reader).Read), bb.Writer((*Writer).Write).StateVersion(2),
		bb.Batchlet((*Batchlet).Run), bb.Partitioner((*Control).Plan), bb.CheckpointPolicy((*Control).More),
		bb.Listener((*Control).Notify, "skip", "after-step"), bb.Reducer((*Control).Reduce), bb.Decider((*Control).Decide))
}

func main() {}
