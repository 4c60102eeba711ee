package config

import (
	"net"
	"slices"
	"strings"
)

// sandboxName is the sandbox client's name and its key.
const sandboxName = "sandbox"

// Sandbox returns a configuration that can mail nobody. providersYAML is a whole
// providers section that points sendgrid, smtp2go and azure at stand-ins.
//
// If path is not empty the file's settings apply, apart from its providers, its
// certificates, webhooks beyond loopback, and clients whose keys cannot be looked
// up. There is always an admin client whose name and key are "sandbox". The
// gateway listens on loopback, and has a database of its own, so that no stand-in
// can swallow real queued mail.
func Sandbox(path, providersYAML string, env Env) (*Config, error) {
	r := &reader{env: env, sources: sources{}}
	root := &node{}
	if path != "" {
		var err error
		if root, err = r.open(path); err != nil {
			return nil, err
		}
	}
	standIns := r.parse(sandboxName, []byte(providersYAML))
	if standIns == nil {
		return nil, r.err()
	}
	root.remove("routes", "tls")
	root.set(standIns.child("providers"))
	root.set(r.sandboxPriority(root.child("priority")))
	root.set(r.sandboxClients(root.child("clients")))
	root.set(r.sandboxWebhooks(root.child("webhooks")))
	r.sandboxSubmission(root.child("submission"), root.child("clients"))

	c, err := r.finish(root)
	if err != nil {
		return nil, err
	}
	for _, address := range []*string{&c.Listen, &c.EventsListen, &c.Submission.Listen} {
		if _, port, err := net.SplitHostPort(*address); err == nil {
			*address = net.JoinHostPort(loopback, port)
		}
	}
	c.Database = sandboxDatabase(c.Database)
	return c, nil
}

// sandboxPriority keeps the providers that have a stand-in, or else takes all.
func (r *reader) sandboxPriority(n *node) *node {
	var all []string
	for _, usual := range usualVariables {
		all = append(all, usual.provider)
	}
	r.expand(n)
	kept := slices.DeleteFunc(n.words(), func(item *node) bool {
		return item.kind == kindScalar && !slices.Contains(all, fold(item.text))
	})
	if len(kept) == 0 {
		return listOf("priority", all)
	}
	return &node{place: n.place, name: n.name, kind: kindList, kids: kept}
}

// sandboxClients adds the sandbox client to those of the file that can be used
// beside it.
func (r *reader) sandboxClients(n *node) *node {
	clients := sectionOf("clients")
	for _, client := range r.named(n) {
		key := client.child("key")
		found := r.tryExpand(key)
		clash := slices.ContainsFunc(key.items(), func(k *node) bool { return strings.TrimSpace(k.text) == sandboxName })
		if found && !clash {
			clients.kids = append(clients.kids, client)
		}
	}
	clients.set(adminClient(sandboxName, scalarOf("key", sandboxName)))
	return clients
}

// sandboxWebhooks keeps the receivers on this machine, so that no real system
// hears of mail that never left.
func (r *reader) sandboxWebhooks(n *node) *node {
	kept := slices.DeleteFunc(n.items(), func(item *node) bool {
		address := item.child("url")
		return !r.tryExpand(address) || !isLoopbackURL(address.text)
	})
	return &node{place: n.place, name: n.name, kind: kindList, kids: kept}
}

// sandboxSubmission removes TLS, and the networks whose client was left out.
func (r *reader) sandboxSubmission(n, clients *node) {
	n.remove("tls", "tls_listen")
	trusted := n.child("trusted")
	trusted.kids = slices.DeleteFunc(trusted.kids, func(network *node) bool {
		return !r.tryExpand(network) || !clients.child(fold(network.text)).given()
	})
}

// tryExpand expands n's variables, and reports whether all could be looked up.
func (r *reader) tryExpand(n *node) bool {
	trial := &reader{env: r.env, sources: r.sources}
	trial.expand(n)
	return len(trial.problems) == 0
}
