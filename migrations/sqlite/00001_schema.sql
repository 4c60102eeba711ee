-- +goose Up

-- Times are Unix milliseconds. Message ids sort by time, so an index that ends
-- in one also serves "newest first", a time range and a cursor.

CREATE TABLE messages (
    id                 TEXT NOT NULL PRIMARY KEY,
    version            INTEGER NOT NULL, -- a write names the version that it read

    -- As submitted.
    client             TEXT NOT NULL,
    idempotency_key    TEXT,
    fingerprint        BLOB,
    from_name          TEXT NOT NULL,
    from_email         TEXT NOT NULL,
    from_folded        TEXT NOT NULL,
    subject            TEXT NOT NULL,
    tags               TEXT,             -- JSON
    metadata           TEXT,             -- JSON
    shape              TEXT NOT NULL,    -- JSON
    urgency            TEXT NOT NULL,
    on_unknown         TEXT NOT NULL,
    created_at         INTEGER NOT NULL,
    send_at            INTEGER,
    deadline           INTEGER,          -- the client's own expires_at
    header_id          TEXT,             -- the client's own Message-ID
    first_via          TEXT NOT NULL,    -- a retry may name another
    request_id         TEXT,
    trace_parent       TEXT,             -- these two are W3C Trace Context
    trace_state        TEXT,

    -- Progress.
    via                TEXT NOT NULL,
    ready_at           INTEGER NOT NULL,
    expires_at         INTEGER NOT NULL,
    round              INTEGER NOT NULL,
    round_start        INTEGER NOT NULL, -- these three count attempts
    run_start          INTEGER NOT NULL,
    resend_start       INTEGER NOT NULL,
    stopped            TEXT NOT NULL,
    lane               TEXT NOT NULL,
    waiting_for        TEXT NOT NULL,
    due_at             INTEGER,
    content_dropped_at INTEGER,
    erasure            TEXT NOT NULL,    -- who has been erased, if anyone

    -- Derived from the attempts at every write.
    status             TEXT NOT NULL,
    reason             TEXT,
    possible_duplicate INTEGER NOT NULL,
    unconfirmed        INTEGER NOT NULL,
    updated_at         INTEGER NOT NULL,
    ended_at           INTEGER,
    settled_at         INTEGER,          -- retention counts from here for the record,
    spare_at           INTEGER           -- and from here for the content
) STRICT;

CREATE UNIQUE INDEX messages_by_key ON messages (idempotency_key, client) WHERE idempotency_key IS NOT NULL;
CREATE INDEX messages_by_status ON messages (status, id);
CREATE INDEX messages_by_client ON messages (client, id);
CREATE INDEX messages_by_from ON messages (from_folded, id);
CREATE INDEX messages_by_reason ON messages (reason, id) WHERE reason IS NOT NULL;
CREATE INDEX messages_duplicated ON messages (id) WHERE possible_duplicate = 1;
CREATE INDEX messages_unconfirmed ON messages (id) WHERE unconfirmed = 1;
CREATE INDEX messages_to_prune ON messages (client, settled_at) WHERE settled_at IS NOT NULL;
CREATE INDEX messages_to_empty ON messages (client, spare_at) WHERE spare_at IS NOT NULL;
CREATE INDEX messages_by_header_id ON messages (header_id, id) WHERE header_id IS NOT NULL;

-- Bodies are large and read once an attempt, so they stay out of the way.
CREATE TABLE contents (
    message_id TEXT NOT NULL PRIMARY KEY,
    content    BLOB NOT NULL
) STRICT;

CREATE TABLE recipients (
    message_id TEXT NOT NULL,
    position   INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    email      TEXT NOT NULL,
    folded     TEXT NOT NULL, -- empty once erased
    status     TEXT NOT NULL,
    provider   TEXT NOT NULL,
    suppressed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message_id, position)
) STRICT, WITHOUT ROWID;

CREATE INDEX recipients_by_email ON recipients (folded, message_id);
CREATE INDEX recipients_by_status ON recipients (status, message_id);

CREATE TABLE tags (
    tag        TEXT NOT NULL,
    message_id TEXT NOT NULL,
    PRIMARY KEY (tag, message_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE attempts (
    message_id          TEXT NOT NULL,
    number              INTEGER NOT NULL,
    provider            TEXT NOT NULL,
    skipped             TEXT,             -- JSON
    started_at          INTEGER NOT NULL,
    node                INTEGER NOT NULL, -- that made the call; 0 outside a cluster

    ended_at            INTEGER,
    outcome             TEXT NOT NULL,    -- empty while the call is in flight
    code                TEXT NOT NULL,
    detail              TEXT NOT NULL,
    recipients          TEXT NOT NULL,    -- JSON
    provider_message_id TEXT,
    notes               TEXT,             -- JSON
    revised_from        TEXT NOT NULL,
    revised_at          INTEGER,
    lookups             INTEGER NOT NULL,
    lookup_at           INTEGER,
    events              TEXT,             -- JSON
    silent              INTEGER NOT NULL,
    sequence            INTEGER,          -- rises with each outcome that is stored
    PRIMARY KEY (message_id, number)
) STRICT;

CREATE INDEX attempts_by_time ON attempts (started_at, message_id, number);
CREATE INDEX attempts_by_provider ON attempts (provider, started_at, message_id, number);
CREATE INDEX attempts_by_outcome ON attempts (outcome, started_at, message_id, number);
CREATE INDEX attempts_by_provider_and_message ON attempts (provider, message_id);
CREATE INDEX attempts_by_provider_message_id ON attempts (provider_message_id, message_id) WHERE provider_message_id IS NOT NULL;
CREATE INDEX attempts_by_sequence ON attempts (sequence) WHERE sequence IS NOT NULL;
CREATE INDEX attempts_to_look_up ON attempts (outcome, lookup_at) WHERE lookup_at IS NOT NULL;

-- One row for each queued message, so that the work to do is found without
-- touching the log, however long that grows.
CREATE TABLE queue (
    message_id TEXT NOT NULL PRIMARY KEY,
    lane       TEXT NOT NULL,
    due_at     INTEGER NOT NULL,
    ready_at   INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX queue_by_lane ON queue (lane, due_at, message_id);
CREATE INDEX queue_by_age ON queue (ready_at);
CREATE INDEX queue_by_expiry ON queue (expires_at);

-- Running totals, written in the transaction of each change.
CREATE TABLE message_totals (
    status   TEXT NOT NULL,
    client   TEXT NOT NULL,
    messages INTEGER NOT NULL,
    PRIMARY KEY (status, client)
) STRICT, WITHOUT ROWID;

-- An attempt counts where it ended, once in a bucket of each width.
CREATE TABLE attempt_totals (
    width    INTEGER NOT NULL,
    start    INTEGER NOT NULL,
    provider TEXT NOT NULL,
    outcome  TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    PRIMARY KEY (width, start, provider, outcome)
) STRICT, WITHOUT ROWID;

-- What a restart must not forget about a provider, and every node must know.
CREATE TABLE providers (
    name              TEXT NOT NULL PRIMARY KEY,
    paused            INTEGER NOT NULL DEFAULT 0,
    rest_until        INTEGER,
    unconfirmed_since INTEGER,

    -- Kept only in a cluster.
    delivered_at      INTEGER,
    called            INTEGER NOT NULL DEFAULT 0, -- recipients of all calls ever,
    ended             INTEGER NOT NULL DEFAULT 0  -- and of those that have ended
) STRICT, WITHOUT ROWID;

-- Recipients that a provider took or may have taken, for each day in UTC.
CREATE TABLE usage (
    provider   TEXT NOT NULL,
    day        INTEGER NOT NULL,
    recipients INTEGER NOT NULL,
    PRIMARY KEY (provider, day)
) STRICT, WITHOUT ROWID;

-- Events that name a provider's id which no attempt has, kept briefly in case the
-- call that will learn it is still in flight.
CREATE TABLE stray_events (
    id                  TEXT NOT NULL PRIMARY KEY,
    provider            TEXT NOT NULL,
    provider_message_id TEXT NOT NULL,
    event               TEXT NOT NULL, -- JSON
    expires_at          INTEGER NOT NULL
) STRICT;

CREATE INDEX stray_events_by_expiry ON stray_events (expires_at);

CREATE TABLE suppressions (
    email      TEXT NOT NULL, -- folded
    client     TEXT NOT NULL, -- empty for all clients
    reason     TEXT NOT NULL,
    source     TEXT NOT NULL,
    message_id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (email, client)
) STRICT, WITHOUT ROWID;

CREATE INDEX suppressions_by_time ON suppressions (created_at, email, client);
CREATE INDEX suppressions_by_expiry ON suppressions (expires_at) WHERE expires_at IS NOT NULL;

-- One row for each notification and receiver.
CREATE TABLE outbox (
    id         TEXT NOT NULL PRIMARY KEY,
    url        TEXT NOT NULL,
    type       TEXT NOT NULL,
    body       TEXT NOT NULL, -- JSON, exactly as it is signed
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    status     TEXT NOT NULL DEFAULT 'pending',
    due_at     INTEGER,       -- set if and only if it is pending
    tries      INTEGER NOT NULL DEFAULT 0,
    tried_at   INTEGER,       -- these three tell of the last try
    code       INTEGER NOT NULL DEFAULT 0,
    error      TEXT NOT NULL DEFAULT ''
) STRICT;

CREATE INDEX outbox_by_status ON outbox (status, id);
CREATE INDEX outbox_by_type ON outbox (type, id);
CREATE INDEX outbox_by_due ON outbox (url, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_expiry ON outbox (url, (type LIKE 'provider.%'), expires_at) WHERE due_at IS NOT NULL;

-- One row in a backup, until a gateway has started on it. Otherwise none.
CREATE TABLE backup (
    id       INTEGER NOT NULL PRIMARY KEY,
    taken_at INTEGER NOT NULL
) STRICT;

-- The nodes of a cluster. One that is not here is dead, whatever it believes.
CREATE TABLE nodes (
    id       INTEGER NOT NULL PRIMARY KEY, -- rises in order of joining
    seen_at  INTEGER NOT NULL,             -- by the database's clock
    room_for INTEGER NOT NULL              -- the last node that this one has left its slots to
) STRICT;

-- Each process marks its latest commit, to learn the fate of one whose reply was lost.
CREATE TABLE commits (
    writer INTEGER NOT NULL PRIMARY KEY,
    mark   INTEGER NOT NULL -- Unix nanoseconds
) STRICT;
