-- +goose Up

-- The schema for SQLite explains each table. Text sorts by its bytes here as it does
-- there, which cursors and ranges of ids rely on.

CREATE TABLE messages (
    id                 TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    version            BIGINT NOT NULL,
    client             TEXT COLLATE "C" NOT NULL,
    idempotency_key    TEXT COLLATE "C",
    fingerprint        BYTEA,
    from_name          TEXT COLLATE "C" NOT NULL,
    from_email         TEXT COLLATE "C" NOT NULL,
    from_folded        TEXT COLLATE "C" NOT NULL,
    subject            TEXT COLLATE "C" NOT NULL,
    tags               TEXT COLLATE "C",
    metadata           TEXT COLLATE "C",
    shape              TEXT COLLATE "C" NOT NULL,
    urgency            TEXT COLLATE "C" NOT NULL,
    on_unknown         TEXT COLLATE "C" NOT NULL,
    created_at         BIGINT NOT NULL,
    send_at            BIGINT,
    deadline           BIGINT,
    header_id          TEXT COLLATE "C",
    first_via          TEXT COLLATE "C" NOT NULL,
    request_id         TEXT COLLATE "C",
    trace_parent       TEXT COLLATE "C",
    trace_state        TEXT COLLATE "C",
    via                TEXT COLLATE "C" NOT NULL,
    ready_at           BIGINT NOT NULL,
    expires_at         BIGINT NOT NULL,
    round              BIGINT NOT NULL,
    round_start        BIGINT NOT NULL,
    run_start          BIGINT NOT NULL,
    resend_start       BIGINT NOT NULL,
    stopped            TEXT COLLATE "C" NOT NULL,
    lane               TEXT COLLATE "C" NOT NULL,
    waiting_for        TEXT COLLATE "C" NOT NULL,
    due_at             BIGINT,
    content_dropped_at BIGINT,
    erasure            TEXT COLLATE "C" NOT NULL,
    status             TEXT COLLATE "C" NOT NULL,
    reason             TEXT COLLATE "C",
    possible_duplicate BIGINT NOT NULL,
    unconfirmed        BIGINT NOT NULL,
    updated_at         BIGINT NOT NULL,
    ended_at           BIGINT,
    settled_at         BIGINT,
    spare_at           BIGINT
);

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

CREATE TABLE contents (
    message_id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    content    BYTEA NOT NULL
);

-- Compressing a body costs more time, under the write lock, than storing it.
ALTER TABLE contents ALTER content SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

CREATE TABLE recipients (
    message_id TEXT COLLATE "C" NOT NULL,
    position   BIGINT NOT NULL,
    kind       TEXT COLLATE "C" NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    email      TEXT COLLATE "C" NOT NULL,
    folded     TEXT COLLATE "C" NOT NULL,
    status     TEXT COLLATE "C" NOT NULL,
    provider   TEXT COLLATE "C" NOT NULL,
    suppressed BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (message_id, position)
);

CREATE INDEX recipients_by_email ON recipients (folded, message_id);
CREATE INDEX recipients_by_status ON recipients (status, message_id);

CREATE TABLE tags (
    tag        TEXT COLLATE "C" NOT NULL,
    message_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (tag, message_id)
);

CREATE TABLE attempts (
    message_id          TEXT COLLATE "C" NOT NULL,
    number              BIGINT NOT NULL,
    provider            TEXT COLLATE "C" NOT NULL,
    skipped             TEXT COLLATE "C",
    started_at          BIGINT NOT NULL,
    node                BIGINT NOT NULL,

    ended_at            BIGINT,
    outcome             TEXT COLLATE "C" NOT NULL,
    code                TEXT COLLATE "C" NOT NULL,
    detail              TEXT COLLATE "C" NOT NULL,
    recipients          TEXT COLLATE "C" NOT NULL,
    provider_message_id TEXT COLLATE "C",
    notes               TEXT COLLATE "C",
    revised_from        TEXT COLLATE "C" NOT NULL,
    revised_at          BIGINT,
    lookups             BIGINT NOT NULL,
    lookup_at           BIGINT,
    events              TEXT COLLATE "C",
    silent              BIGINT NOT NULL,
    sequence            BIGINT,
    PRIMARY KEY (message_id, number)
);

CREATE INDEX attempts_by_time ON attempts (started_at, message_id, number);
CREATE INDEX attempts_by_provider ON attempts (provider, started_at, message_id, number);
CREATE INDEX attempts_by_outcome ON attempts (outcome, started_at, message_id, number);
CREATE INDEX attempts_by_provider_and_message ON attempts (provider, message_id);
CREATE INDEX attempts_by_provider_message_id ON attempts (provider_message_id, message_id) WHERE provider_message_id IS NOT NULL;
CREATE INDEX attempts_by_sequence ON attempts (sequence) WHERE sequence IS NOT NULL;
CREATE INDEX attempts_to_look_up ON attempts (outcome, lookup_at) WHERE lookup_at IS NOT NULL;

CREATE TABLE queue (
    message_id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    lane       TEXT COLLATE "C" NOT NULL,
    due_at     BIGINT NOT NULL,
    ready_at   BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX queue_by_lane ON queue (lane, due_at, message_id);
CREATE INDEX queue_by_age ON queue (ready_at);
CREATE INDEX queue_by_expiry ON queue (expires_at);

CREATE TABLE message_totals (
    status   TEXT COLLATE "C" NOT NULL,
    client   TEXT COLLATE "C" NOT NULL,
    messages BIGINT NOT NULL,
    PRIMARY KEY (status, client)
);

CREATE TABLE attempt_totals (
    width    BIGINT NOT NULL,
    start    BIGINT NOT NULL,
    provider TEXT COLLATE "C" NOT NULL,
    outcome  TEXT COLLATE "C" NOT NULL,
    attempts BIGINT NOT NULL,
    PRIMARY KEY (width, start, provider, outcome)
);

CREATE TABLE providers (
    name              TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    paused            BIGINT NOT NULL DEFAULT 0,
    rest_until        BIGINT,
    unconfirmed_since BIGINT,
    delivered_at      BIGINT,
    called            BIGINT NOT NULL DEFAULT 0,
    ended             BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE usage (
    provider   TEXT COLLATE "C" NOT NULL,
    day        BIGINT NOT NULL,
    recipients BIGINT NOT NULL,
    PRIMARY KEY (provider, day)
);

CREATE TABLE stray_events (
    id                  TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    provider            TEXT COLLATE "C" NOT NULL,
    provider_message_id TEXT COLLATE "C" NOT NULL,
    event               TEXT COLLATE "C" NOT NULL,
    expires_at          BIGINT NOT NULL
);

CREATE INDEX stray_events_by_expiry ON stray_events (expires_at);

CREATE TABLE suppressions (
    email      TEXT COLLATE "C" NOT NULL,
    client     TEXT COLLATE "C" NOT NULL,
    reason     TEXT COLLATE "C" NOT NULL,
    source     TEXT COLLATE "C" NOT NULL,
    message_id TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (email, client)
);

CREATE INDEX suppressions_by_time ON suppressions (created_at, email, client);
CREATE INDEX suppressions_by_expiry ON suppressions (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE outbox (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    url        TEXT COLLATE "C" NOT NULL,
    type       TEXT COLLATE "C" NOT NULL,
    body       TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    status     TEXT COLLATE "C" NOT NULL DEFAULT 'pending',
    due_at     BIGINT,
    tries      BIGINT NOT NULL DEFAULT 0,
    tried_at   BIGINT,
    code       BIGINT NOT NULL DEFAULT 0,
    error      TEXT COLLATE "C" NOT NULL DEFAULT ''
);

CREATE INDEX outbox_by_status ON outbox (status, id);
CREATE INDEX outbox_by_type ON outbox (type, id);
CREATE INDEX outbox_by_due ON outbox (url, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_expiry ON outbox (url, (type LIKE 'provider.%'), expires_at) WHERE due_at IS NOT NULL;

CREATE TABLE backup (
    id       BIGINT NOT NULL PRIMARY KEY,
    taken_at BIGINT NOT NULL
);

CREATE TABLE nodes (
    id       BIGINT NOT NULL PRIMARY KEY,
    seen_at  BIGINT NOT NULL,
    room_for BIGINT NOT NULL
);

CREATE TABLE commits (
    writer BIGINT NOT NULL PRIMARY KEY,
    mark   BIGINT NOT NULL
);
