package apitest

import "endorsed/internal/testing/simnet"

// Second returns the time_us of the nth second of 2026.
func Second(n int) int64 { return 1_767_225_600_000_000 + int64(n)*1e6 }

// StewardFrames has a record in each of at.fund's seven collections of funding details.
func StewardFrames(did string) (frames [][]byte) {
	for n, record := range [][3]string{
		{"actor.declaration", "self", `{"entityType":"group","role":"owner"}`},
		{"funding.contribute", "self", `{"url":"https://pay.example/new","label":"Tip"}`},
		{"contribute", "self", `{"url":"https://pay.example/old"}`},
		{"funding.channel", "a", `{"channelType":"bank"}`},
		{"funding.channel", "b", `{"channelType":"other","uri":"https://pay.example/b","description":""}`},
		{"funding.plan", "p", `{"name":"Friend","status":"active","description":"Thanks","amount":0,"currency":"EUR","frequency":"yearly",` +
			`"channels":["at://did:web:z.example/fund.at.funding.channel/z","at://did:web:a.example/fund.at.funding.channel/a"]}`},
		{"graph.dependency", "d", `{"subject":" https://Moss.example/x ","label":" Moss "}`},
		{"dependency", "d", `{"uri":"reed.example"}`},
	} {
		frames = append(frames, simnet.Create(Second(100+n), did, "fund.at."+record[0], record[1], record[2]))
	}
	return frames
}
