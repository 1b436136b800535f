"""A database that is lent again cannot be told from a fresh clone. `pg_dump` is the judge."""

import asyncio
import random
import re
import subprocess
from functools import partial

import asyncpg
import pytest

from qarig.core import find_program, wait_for
from qarig.kernel_testing import Migrations, open_databases

SCHEMA = r"""
create schema "Odd ""schema";
create table plans (id serial primary key, name text unique, rate float8, tags text[], doc json);
create table users (
    id bigint generated always as identity primary key,
    plan integer references plans on delete cascade,
    twice bigint generated always as (id * 2) stored,
    gone text
);
alter table users drop column gone;
create table "Odd ""schema"."select; 表" (blob bytea, at timestamptz, span interval);
create table audit (id serial, what text);
create function record() returns trigger language plpgsql as
    $$ begin insert into audit (what) values (tg_op); return null; end $$;
create trigger audited after insert or delete on users for each row execute function record();
create table parts (n integer) partition by range (n);
create table low partition of parts for values from (0) to (50);
create table high partition of parts for values from (50) to (101);
create table parent (n integer);
create table child () inherits (parent);
create table hen (id integer primary key, egg integer);
create table egg (id integer primary key, hen integer references hen deferrable initially deferred);
alter table hen add foreign key (egg) references egg deferrable initially deferred;
create unlogged table scratch (n integer);
create table stubborn (n integer);
create trigger always after delete on stubborn execute function record();
alter table stubborn enable always trigger always;
create table large (n integer, padding text);
alter table large alter padding set storage external;
insert into large select n, repeat('x', 2 << 20) from generate_series(1, 3) n;
create sequence tickets start 100;
create materialized view totals as select 1 as id, count(*) from users;
create unique index on totals (id);
insert into plans (name, rate, tags, doc) values
    (e'a\tb\\n\n', 0.1 + 0.2::float8, '{x,NULL}', '{"b": 1,  "a": 2}'), ('', 'NaN', null, null);
insert into users (plan) values (1), (2);
insert into "Odd ""schema"."select; 表" values ('\x00ff', now(), '-1 day +2 hours');
insert into parts values (1), (99);
insert into child values (1);
insert into hen values (1, 1);
insert into egg values (1, 1);
"""
WRITES = [
    "insert into plans (name) values ('p{n}') on conflict do nothing",
    "insert into users (plan) select min(id) from plans",
    "update plans set rate = {n}",
    "update plans set rate = rate",
    "delete from plans where id = 1",
    "delete from users; insert into users (plan) values (null), (null)",
    'update "Odd ""schema"."select; 表" set at = null',
    "insert into parts values ({n})",
    "update parts set n = 100 - n",
    "delete from parent",
    "insert into parent values ({n})",
    "delete from hen; delete from egg",
    "insert into scratch select generate_series(1, {n})",
    "insert into large values ({n})",
    "insert into large values (-1); update large set n = -2 where n = -1",
    "delete from parts where n = 1; insert into parts values (2)",
    "select nextval('tickets')",
    "select setval('plans_id_seq', 500 + {n}, false)",
    "begin; insert into users (plan) values (null); rollback",
    "begin; savepoint s; update plans set doc = '1'; release s; commit",
    "set session_replication_role = replica; delete from plans; reset all",
    "begin; select * from plans for update; commit",
]
BEYOND_WRITES = [
    "create table extra (n integer)",
    "alter table plans add column extra text",
    "alter table plans alter column name set default 'x'",
    "drop trigger audited on users",
    "create or replace function record() returns trigger language plpgsql as 'begin end'",
    "comment on table plans is 'x'",
    "set synchronous_commit = off; comment on function now is null",
    "delete from information_schema.sql_parts",
    "grant select on plans to public",
    "truncate audit",
    "insert into scratch select generate_series(1, 100001)",
    "alter sequence tickets increment 5",
    "insert into users (plan) values (null); refresh materialized view concurrently totals",
    "select lo_from_bytea(0, 'x')",
    "insert into stubborn values (1)",
    "update large set n = 0 where n = 1",
    "delete from large where n = 1; insert into large values (1)",
    "alter database {name} set work_mem = '5MB'",
    "comment on database {name} is 'x'",
    "revoke connect on database {name} from public",
    "update plans set rate = 1; vacuum full plans",
]


@pytest.fixture
async def databases(qa_postgres, tmp_path):
    (tmp_path / "schema.sql").write_text(SCHEMA)
    async with open_databases(qa_postgres, migrations=Migrations.sql(tmp_path)) as databases:
        yield databases


async def dump(database):
    command = [find_program("postgres").with_name("pg_dump"), "--create", database.url]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)
    text = re.sub(r"\\(un)?restrict \w+", "", done.stdout.decode()).replace(database.name, "")
    # Rows have no order, so each table's lines are compared as a set.
    tables = [sorted(part.splitlines()) for part in text.split("\nCOPY ")[1:]]
    async with database.connect() as connection:
        totals = await connection.fetchval("select count from totals")
    return text.split("\nCOPY ")[0], tables, totals


async def apply(database, statements):
    async with database.connect() as connection:
        for statement in statements:
            for part in (
                statement.split("; ")
                if "vacuum" in statement or "refresh" in statement
                else [statement]
            ):
                await connection.execute(part)


@pytest.mark.parametrize("seed", [1, 2])
async def test_after_any_writes_the_same_database_equals_a_fresh_clone(databases, seed):
    async with databases.lease(fresh=True) as clone:
        expected = await dump(clone)
    chance, names = random.Random(seed), []
    rounds = [chance.sample(WRITES, chance.randint(1, 6)) for _ in range(10)]
    for writes in [*rounds, WRITES, [], []]:
        async with databases.lease() as database:
            assert await dump(database) == expected
            names.append(database.name)
            await apply(database, [write.format(n=chance.randint(1, 99)) for write in writes])
    # On a busy machine, a connection that is slow to close may cost a clone now and then.
    assert len(set(names)) <= len(names) // 2


@pytest.fixture
def is_dropped(qa_postgres, sql):
    async def ask(database):
        return database.name not in await sql(qa_postgres, "select datname from pg_database")

    return ask


async def test_after_anything_else_it_is_a_fresh_clone(databases, is_dropped):
    async with databases.lease(fresh=True) as clone:
        expected = await dump(clone)
    for statement in BEYOND_WRITES:
        async with databases.lease() as database:
            await apply(database, [statement.format(name=database.name)])
        await wait_for(partial(is_dropped, database), label=statement, timeout=60)
    async with databases.lease() as database:
        assert await dump(database) == expected


async def test_a_leaked_connection_cannot_reach_the_next_test(databases, is_dropped):
    async with databases.lease() as first:
        leaked = await asyncpg.connect(first.url)
        await leaked.execute("begin; delete from users; lock table plans")
    async with databases.lease() as second:
        assert len(second.query("select from users")) == 2
        await wait_for(partial(is_dropped, first), timeout=60)
        with pytest.raises((asyncpg.PostgresError, asyncpg.InterfaceError)):
            await leaked.execute("commit")
        with pytest.raises(asyncpg.InvalidCatalogNameError):
            await asyncpg.connect(first.url)


async def test_a_pool_ends_though_a_connection_is_never_given_back(databases):
    async with databases.lease() as database, database.pool() as pool:
        kept = await pool.acquire()
        assert await kept.fetchval("select count(*) from plans") == 2
    assert pool.is_closing()


async def test_leases_at_the_same_time_are_apart(databases):
    async with databases.lease() as one, databases.lease() as other:
        one.query("delete from users")
        assert len(other.query("select from users")) == 2
