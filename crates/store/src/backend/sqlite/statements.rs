//! The SQL. Each function runs inside its caller's transaction.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::Tally;
use crate::backend::{Budget, CommitResult, LogQuery, Step, Table, Write};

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

pub fn total_before(connection: &Connection, series: &str, second: i64) -> Result<Tally> {
    Ok(last_row_before(connection, series, second)?.unwrap_or_default().1)
}

pub fn commit(connection: &Connection, step: &Step) -> Result<CommitResult> {
    for guard in &step.guards {
        if get(connection, guard.table, &guard.key)? != guard.expected {
            return Ok(CommitResult::GuardFailed);
        }
    }
    let mut spent = Vec::new();
    let mut room = true;
    for budget in &step.budgets {
        let (used, held) = balance(connection, budget)?;
        room &= used + held < budget.limit;
        spent.push(used);
    }
    if !room {
        return Ok(CommitResult::NoRoom(spent));
    }
    step.writes.iter().try_for_each(|write| apply(connection, write).map(drop))?;
    Ok(CommitResult::Applied)
}

fn balance(connection: &Connection, budget: &Budget) -> Result<(u64, u64)> {
    let used = total_before(connection, &budget.series, i64::MAX)?
        - total_before(connection, &budget.series, budget.since)?;
    // `0` is the character after `/`.
    let held: f64 = connection
        .prepare_cached(
            "SELECT total(value) FROM documents
             WHERE kind = ?1 AND key > ?2 || '/' AND key < ?2 || '0'",
        )?
        .query_row([Table::Holds.into(), budget.series.as_str()], |row| row.get(0))?;
    Ok((used.counted(budget.cache_read_weight), held as u64))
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
            let [input, cache_read, cache_write, output, estimated, calls] =
                <[u64; 6]>::from(total + *tally).map(u64::cast_signed);
            let second = latest.max(*second);
            connection
                .prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![
                    series,
                    second,
                    input,
                    cache_read,
                    cache_write,
                    output,
                    estimated,
                    calls
                ])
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
            "SELECT input, cache_read, cache_write, output, estimated, calls, second FROM totals
             WHERE series = ? AND second < ? ORDER BY second DESC LIMIT 1",
        )?
        .query_row(params![series, second], |row| {
            let mut fields = [0; 6];
            for (index, field) in fields.iter_mut().enumerate() {
                *field = row.get::<_, i64>(index)?.cast_unsigned();
            }
            Ok((row.get(6)?, Tally::from_array(fields)))
        })
        .optional()
}
