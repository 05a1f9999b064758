package simnet

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/tidwall/gjson"
)

// Sync is the frame that says a repo must be read again. Only v2 sends it.
func Sync(at int64, did string) []byte {
	const layout = `{"did":%q,"time_us":%d,"kind":"sync","sync":{"blocks":{"$bytes":""},"did":%[1]q,"rev":%[3]q,"seq":%[2]d,"time":%[4]q}}`
	return fmt.Appendf(nil, layout, did, at, TID(at), noticeAt(at, did).Time)
}

// V2 is a frame of this package as the v2 wire has it. What is no event stays as it is.
func V2(seq int64, frame []byte) []byte {
	kind := gjson.GetBytes(frame, "kind").Str
	inner := gjson.GetBytes(frame, kind)
	if !inner.IsObject() {
		return frame
	}
	fields := fmt.Sprintf("%q:%s", kind, inner.Raw)
	if kind == "commit" {
		fields = inner.Raw[1 : len(inner.Raw)-1]
	}
	at := time.UnixMicro(gjson.GetBytes(frame, "time_us").Int()).UTC().Format("2006-01-02T15:04:05.000000Z")
	return fmt.Appendf(nil, `{"$type":"message","payload":{"$type":"%s#%s","seq":%d,"did":%s,"time":%q,%s}}`,
		subscribeEvents, kind, seq, gjson.GetBytes(frame, "did").Raw, at, fields)
}

// Message is a v2 frame of any type, such as "info".
func Message(kind string, fields map[string]any) []byte {
	payload := object{"$type": subscribeEvents + "#" + kind}
	maps.Copy(payload, fields)
	return must(json.Marshal(object{"$type": "message", "payload": payload}))
}
