//! Encrypts the fields that hold secrets, on their way to the backend and so into every export.

use std::borrow::Cow;

use remote_llm_protocol::{Failure, Secret};
use serde_json::Value;

use crate::backend::{Guard, Table, Write};
use crate::documents::{decode, encode, put};
use crate::{Store, seal, settings};

/// A table, the start of its keys, and the secret fields of those documents.
const SECRETS: [(Table, &str, &[&str]); 4] = [
    (Table::Server, settings::KEY, &["proxy", "webhook"]),
    (Table::Projects, "", &["variables"]),
    (Table::Grants, "", &["refreshToken"]),
    (Table::Notifications, "", &["webhook", "browsers", "privateKey"]),
];
const MARK: &str = "sealed-1:";
/// Its document opens with the key that all secrets were last sealed under.
const KEY_CHECK: &str = "key-check";

/// The first seals, and all open.
pub(crate) struct Keys(pub Vec<Secret>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfLost {
    Fail,
    Forget,
}

impl Store {
    /// Seals every secret under the present key, so that the previous one is no longer needed.
    pub async fn rotate_secrets(&self) -> Result<usize, Failure> {
        self.reseal(IfLost::Fail).await
    }

    /// The key that seals.
    pub fn secret_key(&self) -> &Secret {
        &self.keys.0[0]
    }

    /// The same in every process. It seals what is handed out only to be brought back.
    pub fn key_for(&self, purpose: &str) -> Secret {
        bound(self.secret_key(), purpose)
    }

    /// Refuses keys that do not open the secrets, and seals those that are still in clear.
    pub(crate) async fn check_keys(&self) -> Result<(), Failure> {
        let check: Option<String> = self.get(Table::Upgrades, KEY_CHECK).await?;
        match check.and_then(|check| self.keys.open(KEY_CHECK, &check)) {
            Some(_) => Ok(()),
            None => self.reseal(IfLost::Fail).await.map(drop),
        }
    }

    /// Counts the documents that it changed. If a secret is lost, it fails before any change.
    pub(crate) async fn reseal(&self, if_lost: IfLost) -> Result<usize, Failure> {
        let mut changed = 0;
        loop {
            let mut stale = Vec::new();
            for (table, prefix, _) in SECRETS {
                for (key, text) in self.backend.list(table, prefix.to_owned()).await? {
                    if !self.keys.has_sealed(table, &key, &text) {
                        let value = self.keys.reveal(table, &key, &text, if_lost)?.into_owned();
                        let guard = Guard { table, key: key.clone(), expected: Some(text) };
                        stale.push((guard, Write::Put { table, key, value }));
                    }
                }
            }
            if stale.is_empty() {
                break;
            }
            for (guard, write) in stale {
                changed += usize::from(self.write_if(vec![guard], vec![write]).await?);
            }
        }
        if changed > 0 {
            self.backend.scrub().await?;
        }
        let check = seal::seal(&bound(self.secret_key(), KEY_CHECK), "");
        self.write(vec![put(Table::Upgrades, KEY_CHECK, &check)]).await.map(|()| changed)
    }
}

impl Keys {
    /// Fields that are sealed already stay as they are.
    pub(crate) fn conceal(&self, table: Table, key: &str, text: &mut String) {
        let Some(mut document) = with_secrets(table, key, text) else { return };
        for (place, field) in secrets(table, key, &mut document) {
            if sealed(field).is_none() {
                let seal = seal::seal(&bound(&self.0[0], &place), &encode(field));
                *field = format!("{MARK}{seal}").into();
            }
        }
        *text = encode(&document);
    }

    pub(crate) fn reveal<'a>(
        &self,
        table: Table,
        key: &str,
        text: &'a str,
        if_lost: IfLost,
    ) -> Result<Cow<'a, str>, Failure> {
        let Some(mut document) = with_secrets(table, key, text) else { return Ok(text.into()) };
        for (place, field) in secrets(table, key, &mut document) {
            *field = match sealed(field).map(|seal| self.open(&place, seal)) {
                None => continue,
                Some(Some(json)) => decode(&json)?,
                Some(None) if if_lost == IfLost::Forget => Value::Null,
                Some(None) => return Err(wrong_key()),
            };
        }
        document.retain(|_, field| !field.is_null());
        Ok(encode(&document).into())
    }

    /// Whether all of the document's secrets are sealed under the first key.
    fn has_sealed(&self, table: Table, key: &str, text: &str) -> bool {
        let Some(mut document) = with_secrets(table, key, text) else { return true };
        secrets(table, key, &mut document).all(|(place, field)| {
            sealed(field).and_then(|seal| seal::open(&bound(&self.0[0], &place), seal)).is_some()
        })
    }

    fn open(&self, place: &str, seal: &str) -> Option<String> {
        self.0.iter().find_map(|key| seal::open(&bound(key, place), seal))
    }
}

type Document = serde_json::Map<String, Value>;

fn names(table: Table, key: &str) -> Option<&'static [&'static str]> {
    let mut listed = SECRETS.into_iter();
    listed.find(|(it, prefix, _)| *it == table && key.starts_with(prefix)).map(|(.., names)| names)
}

fn with_secrets(table: Table, key: &str, text: &str) -> Option<Document> {
    names(table, key).and_then(|_| serde_json::from_str(text).ok())
}

/// Each secret that is set, with the name of its place.
fn secrets<'a>(
    table: Table,
    key: &'a str,
    document: &'a mut Document,
) -> impl Iterator<Item = (String, &'a mut Value)> {
    let names = names(table, key).unwrap_or_default();
    let is_set = |field: &Value| !field.is_null() && *field != Value::Object(Document::new());
    let fields =
        document.iter_mut().filter(move |(name, it)| names.contains(&name.as_str()) && is_set(it));
    fields.map(move |(name, field)| (format!("{}/{key}/{name}", <&str>::from(table)), field))
}

fn sealed(field: &Value) -> Option<&str> {
    field.as_str()?.strip_prefix(MARK)
}

/// A key for one place, so that a secret which is copied to another user's document does not open.
fn bound(key: &Secret, place: &str) -> Secret {
    Secret::new(format!("{}\0{place}", key.expose()))
}

fn wrong_key() -> Failure {
    Failure::other("SECRET_KEY is missing, or is not the key that the secrets were encrypted with")
        .hint(
            "nothing is lost: set SECRET_KEY to that key, or restore secret.key beside DATA_FILE. To \
             change the key, give the old one as SECRET_KEY_PREVIOUS. If it is gone for good, run \
             `remote-llm-server store forget-secrets`",
        )
}
