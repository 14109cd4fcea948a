package cli

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/ferry/ferry"
)

// The types of HAR 1.2. A field that starts with "_" is an extension, spelt as Chrome has it.
type (
	harFile struct {
		Log harLog `json:"log"`
	}
	harLog struct {
		Version string     `json:"version"`
		Creator harCreator `json:"creator"`
		Entries []harEntry `json:"entries"`
	}
	harCreator struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	harEntry struct {
		Started  string      `json:"startedDateTime"`
		Time     float64     `json:"time"`
		Request  harRequest  `json:"request"`
		Response harResponse `json:"response"`
		Cache    struct{}    `json:"cache"`
		Timings  harTimings  `json:"timings"`
		Server   string      `json:"serverIPAddress,omitempty"`
		Comment  string      `json:"comment,omitempty"`
		Frames   []harFrame  `json:"_webSocketMessages,omitempty"`
	}
	harMessage struct {
		Protocol    string    `json:"httpVersion"`
		Cookies     []harPair `json:"cookies"`
		Headers     []harPair `json:"headers"`
		HeadersSize int       `json:"headersSize"`
		BodySize    int64     `json:"bodySize"`
	}
	harRequest struct {
		Method string `json:"method"`
		URL    string `json:"url"`
		harMessage
		Query []harPair   `json:"queryString"`
		Body  *harContent `json:"postData,omitempty"`
	}
	harResponse struct {
		Status     int    `json:"status"`
		StatusText string `json:"statusText"`
		harMessage
		Body     harContent `json:"content"`
		Redirect string     `json:"redirectURL"`
	}
	harContent struct {
		Size     int    `json:"size"`
		Type     string `json:"mimeType"`
		Text     string `json:"text"`
		Encoding string `json:"encoding,omitempty"`
		Comment  string `json:"comment,omitempty"`
	}
	harPair struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	harTimings struct {
		Send    float64 `json:"send"`
		Wait    float64 `json:"wait"`
		Receive float64 `json:"receive"`
	}
	harFrame struct {
		Type   string  `json:"type"`
		Time   float64 `json:"time"`
		Opcode int     `json:"opcode"`
		Data   string  `json:"data"`
	}
)

func archiveOf(list []ferry.Exchange) harFile {
	log := harLog{Version: "1.2", Creator: harCreator{"ferry", version()}, Entries: []harEntry{}}
	for _, x := range list {
		if !x.Opened {
			log.Entries = append(log.Entries, harEntryOf(x))
		}
	}
	return harFile{log}
}

func harEntryOf(x ferry.Exchange) harEntry {
	request := *cmp.Or(x.Request, new(ferry.Message))
	reply := *cmp.Or(x.Reply, new(ferry.Message))
	duration := *cmp.Or(x.DurationMS, new(float64))
	entry := harEntry{
		Started: x.StartedAt.UTC().Format("2006-01-02T15:04:05.000Z"), Time: duration, Timings: harTimings{Wait: duration},
		Comment: x.Error,
		Request: harRequest{
			Method: x.Method, URL: cmp.Or(x.URL, "tcp://"+destinationOf(x)), Query: harQuery(x.URL),
			harMessage: harMessageOf(request, x.BytesSent),
		},
		Response: harResponse{
			Status: x.Status, StatusText: http.StatusText(x.Status), harMessage: harMessageOf(reply, x.BytesReceived),
			Body: harContentOf(reply), Redirect: reply.Header.Get("Location"),
		},
	}
	if host, _, _ := net.SplitHostPort(x.Address); net.ParseIP(host) != nil {
		entry.Server = host
	}
	if request.Body != "" {
		entry.Request.Body = new(harContentOf(request))
	}
	for _, frame := range x.Frames {
		entry.Frames = append(entry.Frames, harFrame{
			Type: map[bool]string{true: "send", false: "receive"}[frame.Sent], Time: float64(frame.Time.UnixMicro()) / 1e6,
			Opcode: map[bool]int{false: 1, true: 2}[frame.Base64], Data: frame.Body,
		})
	}
	return entry
}

func harMessageOf(m ferry.Message, size int64) harMessage {
	message := harMessage{
		Protocol: cmp.Or(m.Protocol, "HTTP/1.1"), Cookies: []harPair{}, Headers: []harPair{}, HeadersSize: -1, BodySize: size,
	}
	for _, line := range headerLines(m) {
		name, value, _ := strings.Cut(line, ": ")
		message.Headers = append(message.Headers, harPair{name, value})
	}
	for _, cookie := range append((&http.Request{Header: m.Header}).Cookies(), (&http.Response{Header: m.Header}).Cookies()...) {
		message.Cookies = append(message.Cookies, harPair{cookie.Name, cookie.Value})
	}
	return message
}

func harContentOf(m ferry.Message) harContent {
	content := harContent{Size: len(bodyOf(m)), Type: m.Header.Get("Content-Type"), Text: m.Body}
	if m.Base64 {
		content.Encoding = "base64"
	}
	if m.Cut {
		content.Comment = "cut short"
	}
	return content
}

// harQuery keeps the order of the parameters, and the text of one that cannot be decoded.
func harQuery(address string) []harPair {
	decode := func(text string) string {
		decoded, _ := url.QueryUnescape(text)
		return cmp.Or(decoded, text)
	}
	pairs := []harPair{}
	_, query, _ := strings.Cut(address, "?")
	for _, parameter := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(parameter, "=")
		pairs = append(pairs, harPair{decode(name), decode(value)})
	}
	return pairs
}
