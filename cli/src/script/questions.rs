//! Permission requests outside the chat, asked one at a time on standard error.

use std::collections::VecDeque;

use remote_llm_client::{Chat, Permission};
use remote_llm_protocol::acp::PermissionOptionKind;
use tokio::task::{JoinHandle, spawn_blocking};

use super::printer::Printer;
use crate::output;

#[derive(Default)]
pub struct StderrQuestions {
    waiting: VecDeque<Permission>,
    line: Option<JoinHandle<String>>,
}

impl StderrQuestions {
    pub fn ask(&mut self, permission: Permission, printer: &mut Printer) {
        self.waiting.push_back(permission);
        if self.waiting.len() == 1 {
            self.ask_next(printer);
        }
    }

    /// Another client has answered, or the turn has moved on.
    pub fn settle(&mut self, request: &str, printer: &mut Printer) {
        let position = self.waiting.iter().position(|permission| permission.id == request);
        self.waiting.retain(|permission| permission.id != request);
        if position == Some(0) {
            printer.tell("no answer is needed any more");
            self.ask_next(printer);
        }
    }

    pub fn ask_next(&mut self, printer: &mut Printer) {
        let Some(permission) = self.waiting.front() else { return };
        printer.consent(permission.request.tool_call.clone());
        let always =
            permission.option(PermissionOptionKind::AllowAlways).map_or("", |_| ", [a]lways");
        output::write_error(format!("Allow? [y]es{always}, [N]o: ").as_bytes());
        let read_line = || std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        self.line.get_or_insert_with(|| spawn_blocking(read_line));
    }

    /// Waits for a line and passes it on. Cancel-safe.
    pub async fn answer(&mut self, chat: &Chat) {
        let Some(line) = &mut self.line else { return std::future::pending().await };
        let line = line.await.unwrap_or_default();
        self.line = None;
        let Some(permission) = self.waiting.pop_front() else { return };
        let kind = match line.trim().to_lowercase().as_str() {
            "y" | "yes" => PermissionOptionKind::AllowOnce,
            "a" | "always" => PermissionOptionKind::AllowAlways,
            _ => PermissionOptionKind::RejectOnce,
        };
        chat.answer(&permission.id, permission.option(kind));
    }
}
