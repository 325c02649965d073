//! What the user gives during a turn. It takes effect in that order, and can still be taken back.

use super::App;

pub enum Queued {
    Prompt(String),
    Option { id: String, value: String },
}

impl Queued {
    pub fn text(&self) -> String {
        match self {
            Self::Prompt(text) => text.clone(),
            Self::Option { id, value } => format!("{id} {value}"),
        }
    }
}

impl App {
    /// A prompt that was queued before this keeps the option as it was.
    pub fn set_option(&mut self, id: &str, value: &str) {
        if self.queued.is_empty() {
            self.chat.set_option(id, value);
        } else {
            self.queued.push_back(Queued::Option { id: id.to_owned(), value: value.to_owned() });
        }
    }

    /// The value that the next prompt to be typed would get.
    pub fn coming_value(&self, option: &str) -> Option<String> {
        let queued = self.queued.iter().rev().find_map(|queued| match queued {
            Queued::Option { id, value } if id == option => Some(value.clone()),
            _ => None,
        });
        queued.or_else(|| self.status.value(option))
    }

    /// Sends the next prompt, and the options up to the one after it.
    pub fn send_queued(&mut self) {
        while let Some(next) = self
            .queued
            .pop_front_if(|next| !self.status.is_busy() || matches!(next, Queued::Option { .. }))
        {
            match next {
                Queued::Prompt(text) => self.send(text),
                Queued::Option { id, value } => self.chat.set_option(&id, &value),
            }
        }
    }

    /// Hands the queued prompts back for editing, as they were meant for another outcome.
    pub fn unqueue(&mut self) {
        let mut parts = Vec::new();
        for queued in self.queued.drain(..) {
            match queued {
                Queued::Prompt(text) => parts.push(text),
                Queued::Option { id, value } => self.chat.set_option(&id, &value),
            }
        }
        parts.extend(Some(self.editor.replace(String::new())).filter(|draft| !draft.is_empty()));
        self.editor.replace(parts.join("\n"));
    }
}
