"""Gives a clone what `CREATE DATABASE` does not copy: owner, grants, settings and comment."""

from typing import Any

from qarig.kernel_testing.stores.connections import quoted

_STATEMENTS = """
with template as (select * from pg_database where datname = $1)
select statement from (
    select 1, format('alter database %I owner to %s', $2::text, datdba::regrole)
    from template where datdba <> (select datdba from pg_database where datname = $2)
    union all
    select 2, format('revoke all on database %I from public, %s', $2::text, datdba::regrole)
    from template where datacl is not null
    union all
    select 3, format('grant %s on database %I to %s %s', privilege_type, $2::text,
                     case grantee when 0 then 'public' else grantee::regrole::text end,
                     case when is_grantable then 'with grant option' end)
    from template, aclexplode(datacl)
    union all
    select 4, format('alter database %I connection limit %s', $2::text, datconnlimit)
    from template where datconnlimit >= 0
    union all
    select 5, format('comment on database %I is %L', $2::text, comment)
    from template, shobj_description(oid, 'pg_database') as comment where comment is not null
) as found (step, statement) order by step
"""
_SETTINGS = """
select nullif(setrole, 0)::regrole::text, unnest(setconfig)
from pg_db_role_setting s join pg_database d on d.oid = s.setdatabase where d.datname = $1
"""
_LISTS = ("search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries")


async def copy_properties(admin: Any, template: str, clone: str) -> None:
    for (statement,) in await admin.fetch(_STATEMENTS, template, clone):
        await admin.execute(statement)
    for role, setting in await admin.fetch(_SETTINGS, template):
        key, _, value = setting.partition("=")
        whose = f"role {role} in database" if role else "database"
        alter = f"alter {whose} {clone} set {quoted(key)}"
        if key in _LISTS:
            # As a literal, the whole list would become one name.
            async with admin.transaction():
                await admin.execute("select set_config($1, $2, true)", key, value)
                await admin.execute(f"{alter} from current")
        else:
            literal = await admin.fetchval("select quote_literal($1::text)", value)
            await admin.execute(f"{alter} to {literal}")
