package test

import (
	"testing"

	"github.com/mailover/mailover/internal/dbtest"
)

func TestVariablesAloneAreAConfiguration(t *testing.T) {
	dbtest.OnlySQLite(t)
	t.Parallel()
	// Of the usual variables only Azure's has an address, so only it can lead to a stand-in.
	g := newGateway(t, "azure")
	g.env["AZURE_COMMUNICATION_CONNECTION_STRING"] = g.standIns.StandIn("azure").Settings()["connection_string"]
	g.serve()

	started := g.awaitLog("listening", 1)
	equal(t, "priority", started.Priority, "azure")
	equal(t, "database", started.Database, "mailover.db")
	contains(t, g.cli("send", "--from", "shop@example.com", "--to", "ann@example.com", "--subject", "one", "--text", "Hello.", "--wait"), "sent through azure")
	equal(t, "copies", g.copies()["one"], 1)
}

func TestWithNothingSetServeSaysWhatToDo(t *testing.T) {
	t.Parallel()
	contains(t, newShell(t).fails(1, "serve"), "MAILOVER_API_KEY", "SENDGRID_API_KEY", "mailover init", "--sandbox")
}
