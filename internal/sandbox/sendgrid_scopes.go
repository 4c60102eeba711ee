package sandbox

import "net/http"

func sendGridBadKey() *reply {
	return sendGridError(http.StatusUnauthorized, "", "The provided authorization grant is invalid, expired, or revoked")
}

// sendGridScopes lists the key's permissions, which do not depend on credit.
func (s *StandIn) sendGridScopes() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		during := s.state
		s.mu.Unlock()

		var answer *reply
		switch {
		case during.fault == Hung:
			s.hang(r.Context(), during)
		case during.fault == Down || during.fault == Throttled || during.fault == Error:
			answer = sendGrid{}.faultReply(during)
		case r.Header.Get("Authorization") != "Bearer "+sendGridKey:
			answer = sendGridBadKey()
		default:
			answer = &reply{status: http.StatusOK, body: object{"scopes": []string{"mail.send", "sender_verification_eligible"}}}
		}
		answer.ServeHTTP(w, r)
	}
}
