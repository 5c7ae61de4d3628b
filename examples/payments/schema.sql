create table hourly_totals (
    account  text,
    hour     timestamptz,
    payments bigint not null,
    cents    bigint not null,
    primary key (account, hour)
);

-- Payments that came after their hour was closed, and so changed no total.
-- By then their ids are forgotten, so one may repeat a payment that was counted.
create table late_payments (
    id      text primary key,
    account text not null,
    cents   bigint not null,
    at      timestamptz not null
);

-- Messages that are no payment.
create table unreadable_payments (
    operator text not null,
    position text not null,
    reason   text not null,
    data     bytea
);
