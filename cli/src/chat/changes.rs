//! `/diff`, `/apply` and `/undo`. During a turn the first two are about that turn.

use remote_llm_protocol::Failure;

use super::{App, Fetched};
use crate::changes::{self, ChangesCommand};
use crate::text::visible;
use crate::view::notices;

impl App {
    pub async fn run_changes_command(&mut self, line: &str) -> Result<(), Failure> {
        self.transcript.prompt(line);
        match line {
            _ if self.status.turn.is_none() || !self.status.synced => {}
            "/diff" => {
                let changes = self.chat.changes_so_far();
                self.fetches.spawn(async { changes.await.map(Fetched::ChangesSoFar) });
                return Ok(());
            }
            "/apply" => {
                let fetch = self.chat.fetch_so_far();
                self.fetches
                    .spawn(async { fetch.await.map(|had_news| Fetched::Applied { had_news }) });
                return Ok(());
            }
            _ => {}
        }
        match ChangesCommand::from_line(line) {
            Ok(command) => self.with_changes(|context| command.run(context)).await?,
            Err(usage) => self.transcript.paragraph(&visible(&usage)),
        }
        Ok(())
    }

    /// Runs a command or a dialogue about the project's changes on the plain terminal.
    pub async fn with_changes(
        &mut self,
        command: impl FnOnce(&changes::Context) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        self.transcript.make_room();
        self.draw()?;
        let context = changes::Context::new(&self.setup, &self.project);
        if let Err(failure) = self.screen.lend(|| command(&context?)).await? {
            self.transcript.note(&notices::error(&failure));
        }
        Ok(())
    }
}
