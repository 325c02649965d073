//! The offer to send the user's own instructions, skills, commands, subagents and hooks.

use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_client::Setup;
use remote_llm_client::personal::{Found, Personal};
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::project::blocking;

/// What was last listed. A yes sends that, and nothing that has been added since.
#[derive(Clone, Default)]
pub struct Listed(Arc<Mutex<Option<(Personal, Found)>>>);

#[derive(Deserialize)]
pub struct Look {
    /// Also if the user has chosen before.
    #[serde(default)]
    pub again: bool,
}

#[derive(Deserialize)]
pub struct Choice {
    pub send: bool,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct PersonalOffer {
    pub gateway: String,
    pub items: Vec<PersonalEntry>,
    pub left_out: Vec<PersonalEntry>,
}

#[derive(Serialize, TS)]
pub struct PersonalEntry {
    /// From the home directory.
    pub path: String,
    /// Its kind, or why it is left out.
    pub remark: String,
}

impl Listed {
    /// Whether there is something to offer a user who has not chosen yet. It lists nothing.
    pub async fn is_due(setup: &Setup) -> Result<bool, Failure> {
        let personal = Personal::new(&setup.state, &setup.http()?)?;
        blocking(move || Ok(personal.offer().is_some())).await
    }

    pub async fn offer(
        &self,
        setup: &Setup,
        again: bool,
    ) -> Result<Option<PersonalOffer>, Failure> {
        let http = setup.http()?;
        let personal = Personal::new(&setup.state, &http)?;
        let finder = personal.clone();
        let found = blocking(move || Ok(if again { Some(finder.find()) } else { finder.offer() }));
        let Some(found) = found.await?.filter(|it| !it.setup.files.is_empty()) else {
            return Ok(None);
        };
        let entry =
            |path: &str, remark: &str| PersonalEntry { path: path.into(), remark: remark.into() };
        let offer = PersonalOffer {
            gateway: http.gateway().to_string(),
            items: found.items().iter().map(|it| entry(&it.path, it.kind.name())).collect(),
            left_out: found.left_out.iter().map(|it| entry(&it.path, &it.reason)).collect(),
        };
        *self.0.lock() = Some((personal, found));
        Ok(Some(offer))
    }

    pub async fn answer(&self, send: bool) -> Result<(), Failure> {
        let (personal, found) = self.0.lock().take().ok_or_else(|| {
            Failure::invalid("your personal setup has not been listed").hint("list it first")
        })?;
        if send { personal.accept(found).await } else { personal.decline() }
    }
}
