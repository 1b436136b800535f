create table accounts (
    id uuid primary key default gen_random_uuid(),
    login text not null unique,
    display_name text not null,
    password_hash text not null
);
create table sessions (
    token_hash text primary key,
    account_id uuid not null references accounts,
    expires_at timestamptz not null
);
create table orgs (
    id uuid primary key default gen_random_uuid(),
    name text not null
);
create table members (
    org_id uuid references orgs,
    account_id uuid references accounts,
    role text not null,
    primary key (org_id, account_id)
);
create table invitations (
    token_hash text primary key,
    org_id uuid not null references orgs,
    role text not null
);
create table model_providers (
    org_id uuid references orgs,
    name text,
    base_url text not null,
    sealed_key bytea not null,
    primary key (org_id, name)
);
create table agents (
    id uuid primary key default gen_random_uuid(),
    org_id uuid not null references orgs,
    owner_id uuid not null references accounts,
    definition json not null,
    visibility text not null
);
create table conversations (
    id uuid primary key default gen_random_uuid(),
    org_id uuid not null references orgs,
    agent_id uuid not null references agents,
    owner_id uuid not null references accounts,
    last_seq bigint not null default 0
);
create table runs (
    id uuid primary key default gen_random_uuid(),
    conversation_id uuid not null references conversations,
    message_seq bigint not null,
    -- queued, running or waiting; then finished, failed or aborted for good
    state text not null default 'queued',
    -- Grows whenever the run changes hands. A write under an older epoch changes nothing.
    epoch integer not null default 0,
    lease_until timestamptz,
    stalls integer not null default 0,
    created_at timestamptz not null default now()
);
create index on runs (conversation_id, message_seq) where state in ('queued', 'running', 'waiting');
create table conversation_events (
    conversation_id uuid references conversations,
    seq bigint,
    type text not null,
    run_id uuid,
    -- Not jsonb, which refuses a NUL that a user or a model may send.
    payload json not null,
    created_at timestamptz not null default now(),
    primary key (conversation_id, seq)
);
create table channel_cards (
    id uuid primary key default gen_random_uuid(),
    conversation_id uuid not null references conversations,
    run_id uuid not null,
    kind text not null,
    payload json not null,
    sent boolean not null default false,
    created_at timestamptz not null default now()
);
create index on channel_cards (created_at) where not sent;
create table channel_card_messages (
    card_id uuid primary key references channel_cards,
    card_kind text not null,
    message_id text not null
);
create table channel_lease (
    holder text not null,
    until timestamptz not null
);
insert into channel_lease values ('', '-infinity');
