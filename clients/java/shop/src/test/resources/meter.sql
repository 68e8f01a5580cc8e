-- The application finds this schema first, so it reads shops through a view that slows and records each query.
create schema meter;
create table meter.settings as select 0::float8 as seconds;
create unlogged table meter.queries (began timestamptz, ended timestamptz);

-- A query has its snapshot before it sleeps, as a slow one would. Writes and the id filter's scan are not loads.
create function meter.record() returns boolean language plpgsql as $$
declare
    began timestamptz := clock_timestamp();
begin
    if current_query() like 'select%' and current_query() not like '%where id >%' then
        perform pg_sleep(seconds) from meter.settings;
        insert into meter.queries values (began, clock_timestamp());
    end if;
    return true;
end $$;
create view meter.shops as select * from public.shops where (select meter.record());

create view meter.load as
select count(*) / 2 as queries, coalesce(max(running), 0) as peak
from (
    select sum(step) over (order by moment, step) as running
    from meter.queries, lateral (values (began, 1), (ended, -1)) steps (moment, step)
) moments;

-- Orders that a lock failed to keep apart are then sure to overlap.
create function meter.linger() returns trigger language plpgsql as $$
begin
    perform pg_sleep(0.01);
    return new;
end $$;
create trigger linger before insert on public.orders for each row execute function meter.linger();
