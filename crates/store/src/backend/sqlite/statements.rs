//! The SQL. Each function runs inside its caller's transaction.

use rusqlite::{Connection, OptionalExtension, Result, ToSql, params, params_from_iter};

use crate::Tally;
use crate::backend::{Ceiling, CommitResult, Log, LogQuery, Step, Table, Write};
use crate::tally::Columns;

pub fn get(connection: &Connection, table: Table, key: &str) -> Result<Option<String>> {
    connection
        .prepare_cached("SELECT value FROM documents WHERE kind = ? AND key = ?")?
        .query_row([table.into(), key], |row| row.get(0))
        .optional()
}

pub fn list(connection: &Connection, table: Table, prefix: &str) -> Result<Vec<(String, String)>> {
    // No UTF-8 text has the byte FF, so it sorts after every key with the prefix.
    connection
        .prepare_cached(
            "SELECT key, value FROM documents
             WHERE kind = ?1 AND key >= ?2 AND key < ?2 || CAST(x'FF' AS TEXT) ORDER BY key",
        )?
        .query_map([table.into(), prefix], |row| row.try_into())?
        .collect()
}

pub fn entries(connection: &Connection, query: &LogQuery) -> Result<Vec<(u64, String)>> {
    let log: &str = query.log.into();
    let owned = if query.owner.is_some() { "owner = ?1" } else { "?1 IS NULL" };
    let before = query.before.and_then(|number| number.try_into().ok()).unwrap_or(i64::MAX);
    connection
        .prepare_cached(&format!(
            "SELECT number, value FROM {log} WHERE {owned} AND number < ?2
             ORDER BY number DESC LIMIT ?3"
        ))?
        .query_map(params![query.owner, before, query.limit as i64], |row| {
            Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?))
        })?
        .collect()
}

pub fn oldest(
    connection: &Connection,
    log: Log,
    after: u64,
    limit: usize,
) -> Result<Vec<(u64, String)>> {
    let log: &str = log.into();
    connection
        .prepare_cached(&format!(
            "SELECT number, value FROM {log} WHERE number > ? ORDER BY number LIMIT ?"
        ))?
        .query_map([after.cast_signed(), limit as i64], |row| {
            Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?))
        })?
        .collect()
}

pub fn total_before(connection: &Connection, series: &str, second: i64) -> Result<Tally> {
    Ok(last_row_before(connection, series, second)?.unwrap_or_default().1)
}

pub fn commit(connection: &Connection, step: &Step) -> Result<CommitResult> {
    for guard in &step.guards {
        if get(connection, guard.table, &guard.key)? != guard.expected {
            return Ok(CommitResult::GuardFailed);
        }
    }
    for ceiling in &step.ceilings {
        if !has_room(connection, ceiling)? {
            return Ok(CommitResult::NoRoom);
        }
    }
    step.writes.iter().try_for_each(|write| apply(connection, write).map(drop))?;
    Ok(CommitResult::Applied)
}

fn has_room(connection: &Connection, ceiling: &Ceiling) -> Result<bool> {
    let used = total_before(connection, &ceiling.series, i64::MAX)?
        - total_before(connection, &ceiling.series, ceiling.since)?;
    // `0` is the character after `/`.
    let (tokens, nanodollars): (f64, f64) = connection
        .prepare_cached(
            "SELECT total(value ->> 0), total(value ->> 1) FROM documents
             WHERE kind = ?1 AND key > ?2 || '/' AND key < ?2 || '0'",
        )?
        .query_row([Table::Holds.into(), ceiling.series.as_str()], |row| row.try_into())?;
    let is_under = |used: u64, held: f64, limit: Option<u64>| {
        limit.is_none_or(|limit| used.saturating_add(held as u64) < limit)
    };
    Ok(is_under(used.counted(ceiling.cache_read_weight), tokens, ceiling.tokens)
        && is_under(used.cost.nanos(), nanodollars, ceiling.nanodollars))
}

fn apply(connection: &Connection, write: &Write) -> Result<usize> {
    match write {
        Write::Put { table, key, value } => connection
            .prepare_cached(
                "INSERT INTO documents VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET value = ?3 WHERE value != ?3",
            )?
            .execute([table.into(), key.as_str(), value]),
        Write::Delete { table, key } => connection
            .prepare_cached("DELETE FROM documents WHERE kind = ? AND key = ?")?
            .execute([table.into(), key.as_str()]),
        Write::Append { log, owner, value } => connection
            .prepare_cached(&format!(
                "INSERT INTO {} (owner, value) VALUES (?, ?)",
                <&str>::from(log)
            ))?
            .execute([owner, value]),
        Write::Add { series, second, tally } => {
            let (latest, total) =
                last_row_before(connection, series, i64::MAX)?.unwrap_or_default();
            let second = latest.max(*second);
            let columns = Columns::from(total + *tally).map(u64::cast_signed);
            let values = columns.iter().map(|column| column as &dyn ToSql);
            connection
                .prepare_cached(
                    "REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                )?
                .execute(params_from_iter(
                    [series as &dyn ToSql, &second].into_iter().chain(values),
                ))
        }
        Write::Amend { log, number, value } => connection
            .prepare_cached(&format!(
                "UPDATE {} SET value = ? WHERE number = ?",
                <&str>::from(log)
            ))?
            .execute(params![value, number.cast_signed()]),
        Write::Trim { log, through, .. } => connection
            .prepare_cached(&format!("DELETE FROM {} WHERE number <= ?", <&str>::from(log)))?
            .execute([through.cast_signed()]),
        Write::Merge { series, start, end } => {
            let (last, _) = last_row_before(connection, series, *end)?.unwrap_or_default();
            connection
                .prepare_cached(
                    "DELETE FROM totals WHERE series = ? AND second >= ? AND second < ?",
                )?
                .execute(params![series, start, last])
        }
    }
}

fn last_row_before(
    connection: &Connection,
    series: &str,
    second: i64,
) -> Result<Option<(i64, Tally)>> {
    connection
        .prepare_cached(
            "SELECT * FROM totals WHERE series = ? AND second < ? ORDER BY second DESC LIMIT 1",
        )?
        .query_row(params![series, second], |row| {
            let mut fields = Columns::default();
            for (index, field) in fields.iter_mut().enumerate() {
                *field = row.get::<_, i64>(index + 2)?.cast_unsigned();
            }
            Ok((row.get(1)?, fields.into()))
        })
        .optional()
}
