//! A copy of the store as JSON lines, which either backend can read. Indexes and totals are left
//! out and made again, so a copy of a running server always agrees with itself.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use remote_llm_protocol::Failure;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Guard, Log, Table, Write};
use crate::documents::{decode, delete, encode, put};
use crate::retention::Summary;
use crate::secrets::{IfLost, Keys};
use crate::snapshot::new_revision;
use crate::{AuditRecord, LedgerRow, Settings, Store, User, settings};

const FORMAT: u32 = 2;
const BATCH: usize = 500;

/// Sign-ins, leases and calls in flight belong to running processes, and stay behind.
const TABLES: [Table; 13] = [
    Table::Server,
    Table::Groups,
    Table::FormerGroups,
    Table::Grants,
    Table::FormerUsers,
    Table::TokenUses,
    Table::Projects,
    Table::Instructions,
    Table::Personal,
    Table::Notifications,
    Table::Sessions,
    Table::Owners,
    Table::Orders,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupSummary {
    pub users: u64,
    pub ledger_rows: u64,
    pub audit_entries: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    RemoteLlmStore(u32),
    User(User),
    Document(Table, String, Value),
    Summary(Summary),
    Call(LedgerRow),
    Audit(AuditRecord),
    End(BackupSummary),
}

impl Store {
    /// The copy holds hashes of tokens, and the secrets as they are stored: encrypted.
    pub async fn export(&self, output: impl io::Write) -> Result<BackupSummary, Failure> {
        self.without_removals(self.write_lines(output)).await
    }

    async fn write_lines(&self, output: impl io::Write) -> Result<BackupSummary, Failure> {
        let failed = |error: io::Error| Failure::because("cannot write the backup", &error);
        let (mut output, mut summary) = (io::BufWriter::new(output), BackupSummary::default());
        let mut write = |line: Line| {
            summary.count(&line);
            io::Write::write_all(&mut output, (encode(&line) + "\n").as_bytes()).map_err(failed)
        };
        write(Line::RemoteLlmStore(FORMAT))?;
        self.users().await?.into_iter().map(Line::User).try_for_each(&mut write)?;
        for table in TABLES {
            for (key, value) in self.backend.list(table, String::new()).await? {
                write(Line::Document(table, key, decode(&value)?))?;
            }
        }
        self.values(Table::Summaries, "")
            .await?
            .into_iter()
            .map(Line::Summary)
            .try_for_each(&mut write)?;
        self.replay(Log::Ledger, |row| write(Line::Call(row))).await?;
        self.replay(Log::Audit, |record| write(Line::Audit(record))).await?;
        io::Write::write_all(&mut output, (encode(&Line::End(summary)) + "\n").as_bytes())
            .map_err(failed)?;
        io::Write::flush(&mut output).map_err(failed).map(|()| summary)
    }

    /// Fills a store that has no users and no usage, or finishes an import of the same file that
    /// was cut. The whole file is checked before any write.
    pub async fn import(&self, path: &Path) -> Result<BackupSummary, Failure> {
        let ((summary, old_settings), name) = (check(path, &self.keys)?, fingerprint(path)?);
        let (imported, mut guard) = self.get_guarded::<usize>(Table::Imports, &name).await?;
        let has_users = !self.list::<IgnoredAny>(Table::Users, "").await?.is_empty();
        if imported.is_none() && (has_users || !self.ledger(None, None, 1).await?.items.is_empty())
        {
            return Err(Failure::invalid("this store already has users or usage")
                .hint("import into a new DATA_FILE or an empty Redis database"));
        }
        let mut writes = Vec::new();
        for (line, number) in lines(path)?.zip(1_usize..).skip(imported.unwrap_or(0)) {
            writes.extend(line?.into_writes(old_settings.as_ref()));
            if writes.len() >= BATCH {
                writes.push(put(Table::Imports, &name, &number));
                self.import_batch(guard.clone(), std::mem::take(&mut writes)).await?;
                guard.expected = Some(encode(&number));
            }
        }
        writes.extend([delete(Table::Imports, &name), new_revision()]);
        self.import_batch(guard, writes).await?;
        // The file's secrets may be under the previous key.
        self.rotate_secrets().await.map(|_| summary)
    }

    async fn import_batch(&self, progress: Guard, writes: Vec<Write>) -> Result<(), Failure> {
        let written = self.write_if(vec![progress], writes).await.map_err(|failure| {
            failure.hint("run the same import again, and it goes on where it stopped")
        })?;
        written
            .then_some(())
            .ok_or_else(|| Failure::invalid("another import of this file is running"))
    }
}

impl Line {
    /// The calls of format 1 have no cost, and get it from the `old_settings`.
    fn into_writes(self, old_settings: Option<&Settings>) -> Vec<Write> {
        match self {
            Self::RemoteLlmStore(_) | Self::End(_) => Vec::new(),
            Self::User(user) => user.insertion().collect(),
            Self::Document(table, key, value) => vec![put(table, key, &value)],
            Self::Summary(summary) => summary.entry(),
            Self::Call(row) => old_settings.into_iter().fold(row, LedgerRow::priced_by).entry(),
            Self::Audit(record) => vec![record.append()],
        }
    }
}

impl BackupSummary {
    fn count(&mut self, line: &Line) {
        match line {
            Line::User(_) => self.users += 1,
            Line::Call(_) => self.ledger_rows += 1,
            Line::Audit(_) => self.audit_entries += 1,
            _ => {}
        }
    }
}

/// Also gives the settings of a file in format 1.
fn check(path: &Path, keys: &Keys) -> Result<(BackupSummary, Option<Settings>), Failure> {
    let refuse = |fault: &str| Failure::invalid(format!("{} {fault}", path.display()));
    let mut lines = lines(path)?;
    let mut old_settings = match lines.next() {
        Some(Ok(Line::RemoteLlmStore(1))) => Some(Settings::default()),
        Some(Ok(Line::RemoteLlmStore(FORMAT))) => None,
        Some(Ok(Line::RemoteLlmStore(format))) => {
            let fault = format!("has format {format}, and this server knows {FORMAT}");
            return Err(refuse(&fault).hint("upgrade remote-llm-server"));
        }
        _ => return Err(refuse("is not a backup that `store export` wrote, in UTF-8")),
    };
    let (mut counted, mut stated) = (BackupSummary::default(), None);
    for line in lines {
        match line? {
            Line::End(summary) => stated = Some(summary),
            Line::Document(table, key, value) => {
                let text = encode(&value);
                let text = keys.reveal(table, &key, &text, IfLost::Fail)?;
                if old_settings.is_some() && table == Table::Server && key == settings::KEY {
                    old_settings = Some(decode(&text)?);
                }
            }
            other => counted.count(&other),
        }
    }
    stated
        .filter(|stated| *stated == counted)
        .map(|summary| (summary, old_settings))
        .ok_or_else(|| refuse("is not complete").hint("export it again"))
}

fn fingerprint(path: &Path) -> Result<String, Failure> {
    let hash =
        File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_string())
        .map_err(|error| Failure::because(format!("cannot read {}", path.display()), &error))
}

fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line, Failure>>, Failure> {
    let unreadable =
        move |error| Failure::because(format!("cannot read {}", path.display()), &error);
    let numbered = BufReader::new(File::open(path).map_err(unreadable)?).lines().zip(1..);
    let filled =
        numbered.filter(|(text, _)| !text.as_ref().is_ok_and(|text| text.trim().is_empty()));
    Ok(filled.map(move |(text, number)| {
        serde_json::from_str(text.map_err(unreadable)?.trim_start_matches('\u{feff}')).map_err(
            |_| Failure::invalid(format!("line {number} of {} is damaged", path.display())),
        )
    }))
}
