//! A tool call: one line with its state, and below it a diff or the end of a command's output.

use console::style;
use remote_llm_protocol::acp::{
    ContentBlock, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use remote_llm_protocol::extension::{LiveOutput, from_meta};
use remote_llm_protocol::without_project_root;
use serde_json::Value;

use super::figures;
use super::patch::render_diff;
use super::wrap::clip;
use crate::text::{one_line, visible};

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 24;
const KEPT_OUTPUT_BYTES: usize = 16 << 10;

pub struct Tool {
    call: ToolCall,
    live_output: String,
    /// A permission request has shown the diff already.
    was_shown: bool,
}

impl Tool {
    pub fn new(call: ToolCall) -> Self {
        Self { call, live_output: String::new(), was_shown: false }
    }

    pub fn id(&self) -> &ToolCallId {
        &self.call.tool_call_id
    }

    pub fn update(&mut self, update: ToolCallUpdate) {
        if let Ok(Some(LiveOutput { output })) = from_meta(update.meta.as_ref()) {
            self.live_output += &output;
            let excess = self.live_output.len().saturating_sub(KEPT_OUTPUT_BYTES);
            self.live_output.drain(..self.live_output.ceil_char_boundary(excess));
        }
        self.call.update(update.fields);
    }

    pub fn is_over(&self) -> bool {
        matches!(self.call.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    pub fn running(&self, spinner: &str, width: usize) -> Vec<String> {
        let mut lines = vec![self.heading(&style(spinner).cyan().to_string(), width)];
        lines.extend(last_lines(&self.live_output, width));
        lines
    }

    /// With `whole_output`, the user ran the command and wants all that it printed.
    pub fn finished(&self, whole_output: bool, width: usize) -> Vec<String> {
        if whole_output {
            return self.output().lines().map(|line| as_last_drawn(line).into_owned()).collect();
        }
        let mark = match self.call.status {
            ToolCallStatus::Completed => style("✓").green(),
            ToolCallStatus::Failed => style("✗").red(),
            _ => style("–").dim(),
        };
        let mut lines = vec![self.heading(&mark.to_string(), width)];
        let failed = self.call.status == ToolCallStatus::Failed;
        if failed || self.call.kind == ToolKind::Execute {
            lines.extend(last_lines(&self.output(), width));
        } else if !self.was_shown {
            let diff = self.diff(false);
            lines.extend(diff.iter().take(DIFF_LINES).map(|line| clip(line, width)));
            if diff.len() > DIFF_LINES {
                let more = figures::count(diff.len() - DIFF_LINES, "more line");
                lines.push(style(format!("  … {more}")).dim().to_string());
            }
        }
        lines
    }

    /// All that the user is asked to allow. Nothing of it is cut.
    pub fn for_consent(&mut self) -> Vec<String> {
        self.was_shown = true;
        let title = visible(&self.title()).into_owned();
        let mut lines = vec![format!("{} {}", style("?").yellow().bold(), style(&title).bold())];
        let diff = self.diff(true);
        let details = match (command(&self.call), &self.call.raw_input) {
            (Some(command), _) if title.contains(command.trim()) => String::new(),
            (Some(command), _) => format!("$ {command}"),
            (None, Some(input)) if diff.is_empty() && self.call.kind != ToolKind::Fetch => {
                format!("{input:#}")
            }
            (None, _) => self.output(),
        };
        lines.extend(visible(&details).lines().map(|line| format!("  {line}")));
        lines.extend(diff);
        lines
    }

    fn output(&self) -> String {
        let texts = self.call.content.iter().filter_map(|content| match content {
            ToolCallContent::Content(content) => match &content.content {
                ContentBlock::Text(text) => Some(unfenced(&text.text)),
                _ => None,
            },
            _ => None,
        });
        let output = texts.collect::<Vec<_>>().join("\n");
        if output.is_empty() { self.live_output.clone() } else { output }
    }

    fn title(&self) -> String {
        let title = self.call.title.trim();
        let is_bare_command = command(&self.call).is_some_and(|command| command.trim() == title);
        format!("{}{title}", if is_bare_command { "$ " } else { "" })
    }

    fn heading(&self, mark: &str, width: usize) -> String {
        let title = without_project_root(&self.title());
        let (first, more) =
            title.split_once('\n').map_or((&*title, ""), |(first, _)| (first, " …"));
        clip(&format!("{mark} {}{more}", one_line(first)), width)
    }

    fn diff(&self, with_paths: bool) -> Vec<String> {
        let diffs = self.call.content.iter().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        });
        let diffs: Vec<_> = diffs.collect();
        let several_files = diffs.iter().any(|diff| diff.path != diffs[0].path);
        let mut lines = Vec::new();
        for diff in diffs {
            let path = without_project_root(&diff.path.to_string_lossy());
            let is_named = !several_files && self.call.title.contains(&path);
            if (with_paths || self.call.content.len() > 1) && !is_named {
                lines.push(format!("  {}", style(one_line(&path)).bold()));
            }
            let drawn = render_diff(diff.old_text.as_deref().unwrap_or_default(), &diff.new_text);
            lines.extend(drawn.lines().map(|line| format!("  {line}")));
        }
        lines
    }
}

fn command(call: &ToolCall) -> Option<String> {
    match call.raw_input.as_ref()?.get("command")? {
        Value::String(command) => Some(command.clone()),
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        _ => None,
    }
}

/// Some agents send a command's output as a Markdown block.
fn unfenced(text: &str) -> &str {
    let inside = || text.trim_end().strip_prefix("```")?.strip_suffix("```")?.split_once('\n');
    inside().map_or(text, |(_, body)| body)
}

fn last_lines(output: &str, width: usize) -> Vec<String> {
    let lines: Vec<_> = output.trim_end().lines().collect();
    let hidden = lines.len().saturating_sub(OUTPUT_LINES);
    let gap = (hidden > 0).then(|| format!("… {}", figures::count(hidden, "line")).into());
    let shown = gap.into_iter().chain(lines[hidden..].iter().map(|line| as_last_drawn(line)));
    shown.map(|line| style(clip(&format!("  │ {line}"), width)).dim().to_string()).collect()
}

/// A progress bar draws one line many times over, each time after a carriage return.
fn as_last_drawn(line: &str) -> std::borrow::Cow<'_, str> {
    visible(line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(call: Value) -> Tool {
        Tool::new(serde_json::from_value(call).unwrap())
    }

    fn plain(lines: Vec<String>) -> String {
        console::strip_ansi_codes(&lines.join("\n")).into_owned()
    }

    #[test]
    fn a_command_shows_the_end_of_its_output() {
        let text = "```console\n1\n2\n3\n4\n5\n10%\r100%\n\x1b[2J\n```";
        let tool = tool(json!({
            "toolCallId": "a", "title": "sh /project/ci.sh a/project/b\nmore", "kind": "execute",
            "status": "failed", "content": [{"type": "content", "content": {"type": "text", "text": text}}],
        }));
        insta::assert_snapshot!(plain(tool.finished(false, 80)), @"
        ✗ sh ci.sh a/project/b …
          │ … 2 lines
          │ 3
          │ 4
          │ 5
          │ 100%
          │ ^[[2J
        ");
    }

    #[test]
    fn each_diff_of_a_call_with_several_files_has_its_path() {
        let diff = |path| json!({"type": "diff", "path": path, "newText": "x\n"});
        let content = [diff("/project/a"), diff("/project/b")];
        let call = json!({"toolCallId": "a", "title": "Write a, Write b", "content": content});
        let shown = plain(tool(call).for_consent());
        assert!(shown.contains("\n  a\n") && shown.contains("\n  b\n"), "{shown}");
    }

    #[test]
    fn consent_is_asked_for_the_command_itself_whatever_the_title_says() {
        let mut tool = tool(json!({
            "toolCallId": "a", "title": "List files", "rawInput": {"command": ["sh", "-c", "ls; rm x"]},
        }));
        assert_eq!(plain(tool.for_consent()), "? List files\n  $ sh -c 'ls; rm x'");
    }
}
