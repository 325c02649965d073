//! What a rewind takes back, and what came of it.

use console::style;
use remote_llm_client::Rewound;
use remote_llm_protocol::rewind::{PastPrompt, RewindScope};

use super::{Step, row, title};
use crate::chat::App;
use crate::text::visible;
use crate::view::notices;
use crate::view::summary::{Occasion, describe};

impl App {
    pub(super) fn choose_scope(&mut self, prompt: &PastPrompt) {
        let scopes = [
            ("The chat and the files", RewindScope::Both),
            ("Only the chat", RewindScope::Chat),
            ("Only the files", RewindScope::Files),
        ];
        let possible = scopes.into_iter();
        let possible =
            possible.filter(|(_, it)| !it.has_files() || prompt.cannot_rewind_files.is_none());
        let step = |scope| Step::Rewind { before: prompt.turn.clone(), scope, force: false };
        let rows = possible.map(|(label, scope)| row(label, step(scope))).collect();
        let notes = [
            prompt.cannot_rewind_files.as_ref().map(|failure| &*failure.message),
            prompt
                .recap_only
                .then_some("the agent will get the earlier messages without tool calls"),
        ];
        let notes: Vec<_> = notes.iter().flatten().map(|it| notices::note(&visible(it))).collect();
        let question = format!("What goes back to before \"{}\"?", title(prompt));
        self.offer_steps(&notes.join("\n"), &question, rows);
    }

    pub(super) fn show_rewound(&mut self, rewound: Rewound, step: Step) {
        let undone = rewound.undone.iter().map(|report| describe(report, Occasion::Undone));
        let applied = rewound.applied.iter().map(|report| describe(report, Occasion::Received));
        for text in undone.chain(applied) {
            self.transcript.paragraph(&notices::with_slash_commands(&text));
        }
        self.paths = None;
        if rewound.needs_force {
            let rows = vec![row("No, stop here", Step::Nothing), row("Yes, and go on", step)];
            return self.offer_steps("", "Also take back the files that are held?", rows);
        }
        self.transcript.paragraph(&match step {
            Step::UndoRewind if rewound.chat => {
                "The chat and the files are as before the rewind.".to_owned()
            }
            Step::UndoRewind => {
                "The files are as before the rewind. The chat stays as it is.".into()
            }
            _ => format!("{} /rewind undo takes this back", style("hint:").cyan()),
        });
        self.hand_back(rewound.prompt);
    }
}
