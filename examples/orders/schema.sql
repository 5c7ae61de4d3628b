create table customers (
    id      bigint primary key,
    name    text not null,
    country text not null
);

-- Without this, the log would leave out a long text that an update does not change.
alter table customers replica identity full;

create table daily_totals (
    day     date,
    country text,
    orders  bigint not null,
    cents   bigint not null,
    primary key (day, country)
);
