package deliverylog

import (
	"context"
	"database/sql"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/postgres"
)

// Survey is what a node must know of the others' work, all as of one moment.
type Survey struct {
	// Nodes are in order of id.
	Nodes     []Node
	Providers map[string]*ProviderState
	// Lanes has when each lane's first message is due.
	Lanes map[Lane]time.Time
	// Unfinished counts each client's queued and sending messages.
	Unfinished map[string]int
	Sending    int
}

// Survey costs the same however much mail there is.
func (l *Log) Survey(ctx context.Context, now time.Time) (survey Survey, err error) {
	err = read(ctx, l.reader, func(s *snapshot) {
		survey.Providers, survey.Lanes = s.providers(now), s.lanes()
		survey.Unfinished, survey.Sending = s.unfinished()
		if !l.Shared() {
			return
		}
		s.each(func(rows *sql.Rows) error {
			var n Node
			var quiet int64
			err := rows.Scan(&n.ID, &quiet, &n.RoomFor)
			n.Quiet = time.Duration(quiet) * time.Millisecond
			survey.Nodes = append(survey.Nodes, n)
			return err
		}, `SELECT id, `+postgres.Now+` - seen_at, room_for FROM nodes ORDER BY id`)
	})
	return survey, err
}
