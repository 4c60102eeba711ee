package wire

// Erasure is the reply to DELETE /v1/recipients/{email}.
type Erasure struct {
	Messages        int  `json:"messages" doc:"The messages from which the address was erased."`
	Withdrawn       int  `json:"withdrawn" doc:"Those that were queued, and will now not go to it."`
	Unfinished      int  `json:"unfinished" doc:"Those that keep their content until they have ended."`
	SuppressionKept bool `json:"suppression_kept" doc:"Whether the address stays on the suppression list, so that it gets no more mail."`
}
