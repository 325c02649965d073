//! Git in the copy lacks some of the user's content, and checks out something else in its place.

use remote_llm_protocol::Failure;

use super::super::WriteBack;
use super::super::content::bytes_of;
use super::super::record::{FileRecord, Intent, Status};
use crate::committed::LFS_POINTER;
use crate::git::holds_stand_in;

const GIT_CRYPT: &str = "\0GITCRYPT\0";
/// How each starts. The last is transcrypt's.
const STORED_FORMS: [(&str, &str); 3] = [
    (LFS_POINTER, "it would be replaced by an LFS pointer"),
    (GIT_CRYPT, "it would be replaced by ciphertext"),
    ("U2FsdGVkX1", "it would be replaced by ciphertext"),
];

impl WriteBack {
    /// Why the change is never made, if it would write such a thing.
    pub(super) fn placeholder(
        &self,
        file: &FileRecord,
        intent: &Intent,
    ) -> Result<Option<&'static str>, Failure> {
        if !intent.statuses.contains(&Status::Applied) {
            return Ok(None);
        }
        let after = self.history.content(file.after)?;
        let starts_with = |start: &str| bytes_of(after.as_ref()).starts_with(start.as_bytes());
        if holds_stand_in(bytes_of(after.as_ref())) {
            return Ok(Some("it is a stand-in for content that was not uploaded"));
        }
        let Some((start, why)) = STORED_FORMS.into_iter().find(|(start, _)| starts_with(start))
        else {
            return Ok(None);
        };
        let before = self.history.content(file.before)?;
        // The next commit would encrypt it a second time.
        if before.is_none() && start == GIT_CRYPT {
            return Ok(Some("it is ciphertext"));
        }
        Ok(before.filter(|before| !before.bytes.starts_with(start.as_bytes())).map(|_| why))
    }
}
