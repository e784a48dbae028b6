package batchbox

import (
	"maps"
	"slices"
)

// A Request goes to an origin that the plugin's `http` key lists.
type Request struct {
	Method, URL string
	Headers     map[string]string
	Body        []byte
	// File is one of the inputs, to send in place of Body.
	File *File
}

// A Response has the names of its headers in lower case. The values of one that is repeated are joined by ", ".
type Response struct {
	Status  int
	Headers map[string]string
	Body    []byte
}

// Send takes any status for a response. It happens at least once, so the host adds an Idempotency-Key header
// unless the request has one.
func Send(request Request) (Response, error) {
	var headers []header
	for _, name := range slices.Sorted(maps.Keys(request.Headers)) {
		headers = append(headers, header{name, request.Headers[name]})
	}
	answer, err := host.send(request.Method, request.URL, headers, request.Body, request.File).get()
	response := Response{int(answer.Status), map[string]string{}, answer.Body}
	for _, header := range answer.Headers {
		if earlier, isRepeated := response.Headers[header.Name]; isRepeated {
			header.Value = earlier + ", " + header.Value
		}
		response.Headers[header.Name] = header.Value
	}
	return response, err
}

// Secret returns one of those that the plugin's `secrets` key lists.
func Secret(name string) (string, error) {
	return host.secret(name).get()
}

// Exit is how a command has ended. Code is nil if a signal ended it.
type Exit struct {
	Code   *int32
	Output string
}

// Run runs one of those that the plugin's `commands` key lists. The arguments follow the operator's, with no shell.
func Run(name string, arguments ...string) (Exit, error) {
	return host.run(name, arguments).get()
}
