//! What the admin's pages remember of the forms that were sent to them, so that each acts once on
//! any number of processes. The pages seal what they keep here.

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::documents::{delete, put};
use crate::{SIGN_IN_LIFETIME, Store};

/// It lasts as long as a sign-in, after which its form is refused anyway.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FormRecord {
    pub at: Timestamp,
    /// `None` while the form is being acted on.
    pub sealed: Option<String>,
}

impl Store {
    /// True for the first caller with this key, who must then keep or release the form.
    pub async fn claim_form(&self, key: &str) -> Result<bool, Failure> {
        let (earlier, guard) = self.get_guarded::<FormRecord>(Table::Forms, key).await?;
        if earlier.is_some() {
            return Ok(false);
        }
        let at = self.now();
        let mut writes = vec![put(Table::Forms, key, &FormRecord { at, sealed: None })];
        for (key, old) in self.list::<FormRecord>(Table::Forms, "").await? {
            writes.extend((old.at + SIGN_IN_LIFETIME <= at).then(|| delete(Table::Forms, key)));
        }
        self.write_if(vec![guard], writes).await
    }

    pub async fn keep_form(&self, key: &str, sealed: String) -> Result<(), Failure> {
        let record = FormRecord { at: self.now(), sealed: Some(sealed) };
        self.write(vec![put(Table::Forms, key, &record)]).await
    }

    pub async fn release_form(&self, key: &str) -> Result<(), Failure> {
        self.write(vec![delete(Table::Forms, key)]).await
    }

    pub async fn form(&self, key: &str) -> Result<Option<FormRecord>, Failure> {
        self.get(Table::Forms, key).await
    }
}
