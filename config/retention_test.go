package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAClientsRetentionFillsInFromTheGateways(t *testing.T) {
	const rest = "providers: {sendgrid: {api_key: k}}\nclients: {shop: {key: a}, login: {key: b, retention: {content: 0}}}\n"
	c, err := tryLoad(t, rest+"retention: {log: never}", vars{})
	must(t, err)
	check(t, "shop", c.RetentionOf("shop"), Retention{Content: 7 * day, Log: Never})
	check(t, "login", c.RetentionOf("login"), Retention{Log: Never})

	_, err = tryLoad(t, rest+"retention: {log: 0}", vars{})
	check(t, "log: 0 is refused", strings.Contains(fmt.Sprint(err), "never to keep the log"), true)
}
