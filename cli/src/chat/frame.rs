//! Lays out the rows that change: what streams, the activity, and the input or a menu.

use console::style;

use super::screen::LiveRows;
use super::{App, MenuPurpose};
use crate::text::one_line;

const MAX_INPUT_ROWS: usize = 12;
const PLACEHOLDER: &str = "Ask anything · / commands · @ files · ! shell";

impl App {
    pub fn frame(&self) -> LiveRows {
        let above = self.transcript.changing(self.status.spinner());
        let mut below = vec![String::new()];
        if let Some((menu, purpose)) = &self.menu {
            let is_permission = matches!(purpose, MenuPurpose::Permission(_));
            below.extend(self.status.activity().filter(|_| self.status.offline.is_some()));
            below.extend(menu.lines(if is_permission { "denies" } else { "closes" }));
            return LiveRows {
                above: if is_permission { Vec::new() } else { above },
                below,
                cursor: None,
            };
        }

        below.extend(self.status.activity());
        let queued = self.queued.iter().map(|next| format!("  next: {}", one_line(&next.text())));
        below.extend(queued.map(|line| style(line).dim().to_string()));
        let rule = style("─".repeat(self.screen.width)).dim().to_string();
        below.push(rule.clone());

        // One column stays free for the cursor.
        let (rows, (row, column)) = self.editor.layout(self.screen.width - 3);
        let visible = MAX_INPUT_ROWS.min(self.screen.height / 2);
        let first = (row + 1).saturating_sub(visible);
        let cursor = Some((below.len() + row - first, column + 2));
        for (index, row) in rows.iter().enumerate().skip(first).take(visible) {
            let mark = style(if index == 0 { "›" } else { " " }).cyan().bold();
            below.push(match self.editor.text() {
                "" => format!("{mark} {}", style(PLACEHOLDER).dim()),
                _ => format!("{mark} {row}"),
            });
        }

        below.push(rule);
        if self.suggestions.selected().is_some() {
            below.extend(self.suggestions.lines());
        } else if self.is_about_to_leave() {
            below.push(format!("  {}", style("Press Ctrl-C again to leave").yellow()));
        } else {
            below.push(format!("  {}", self.status.footer()));
        }
        LiveRows { above, below, cursor }
    }
}
