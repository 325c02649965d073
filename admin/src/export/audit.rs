//! The whole audit log, oldest first. It is read while it is sent, so its size does not matter.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use futures_util::stream::{self, StreamExt};
use remote_llm_protocol::Failure;

use super::{MARK, as_text, csv, download};
use crate::Admin;
use crate::operations::audit::AuditLine;

const BATCH: usize = 1000;

impl Admin {
    pub async fn export_audit_log(&self) -> Result<Response, Failure> {
        let (store, names) = (self.store.clone(), Arc::new(self.names().await?));
        let batches = stream::try_unfold(0, move |after| {
            let (store, names) = (store.clone(), names.clone());
            async move {
                let records = store.audit_log_after(after, BATCH).await?;
                let last = records.last().map(|(number, _)| *number);
                let lines = records.into_iter().map(|(_, record)| {
                    let AuditLine { at, who, user, kind, subject, outcome } =
                        AuditLine::of(record, &names);
                    (at, as_text(&who), user, kind, as_text(&subject), as_text(&outcome))
                });
                Ok::<_, Failure>(last.map(|last| (csv("", lines), last)))
            }
        });
        let header = format!("{MARK}at,who,user,kind,subject,outcome\r\n").into_bytes();
        let title = format!("audit {}", self.store.now().strftime("%Y-%m-%d"));
        Ok(download(&title, Body::from_stream(stream::iter([Ok(header)]).chain(batches))))
    }
}
