//! A tool call: one line with its state, and below it a diff or the end of a command's output.

use console::style;
use remote_llm_protocol::acp::{
    ContentBlock, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use remote_llm_protocol::extension::{LiveOutput, from_meta};
use remote_llm_protocol::without_project_root;
use serde_json::Value;

use super::patch::render_diff;
use super::paths::LocalPaths;
use super::wrap::clip;
use super::{figures, markdown};
use crate::text::{one_line, visible};

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 24;
const KEPT_OUTPUT_BYTES: usize = 1 << 20;

/// Where a tool is drawn.
pub struct Look<'a> {
    pub width: usize,
    pub paths: &'a LocalPaths,
    pub can_expand: bool,
}

impl Look<'_> {
    /// What stands for `count` lines that are left out.
    pub fn cut_mark(&self, count: usize, what: &str) -> Option<String> {
        let key = if self.can_expand { " · Ctrl-O shows all" } else { "" };
        (count > 0).then(|| format!("… {}{key}", figures::count(count, what)))
    }

    /// A progress bar draws one line many times over, each time after a carriage return.
    fn output_line(&self, line: &str) -> String {
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        visible(&self.paths.show(last)).into_owned()
    }

    fn last_lines(&self, output: &str) -> Vec<String> {
        let lines = output.trim_end().lines();
        let hidden = lines.clone().count().saturating_sub(OUTPUT_LINES);
        let last = lines.skip(hidden).map(|line| self.output_line(line));
        let shown = self.cut_mark(hidden, "line").into_iter().chain(last);
        shown
            .map(|line| style(clip(&format!("  │ {line}"), self.width)).dim().to_string())
            .collect()
    }
}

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
            // Trimming moves what is kept, so it is not done for every piece.
            if self.live_output.len() > 2 * KEPT_OUTPUT_BYTES {
                let excess = self.live_output.len() - KEPT_OUTPUT_BYTES;
                self.live_output.drain(..self.live_output.ceil_char_boundary(excess));
            }
        }
        self.call.update(update.fields);
    }

    pub fn is_over(&self) -> bool {
        matches!(self.call.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    pub fn running(&self, spinner: &str, look: &Look) -> Vec<String> {
        let mut lines = vec![self.heading(&style(spinner).cyan().to_string(), look.width)];
        lines.extend(look.last_lines(&self.live_output));
        lines
    }

    /// With `whole_output`, the user ran the command and wants all that it printed.
    pub fn finished(&self, whole_output: bool, look: &Look) -> Vec<String> {
        if whole_output {
            return self.output().lines().map(|line| look.output_line(line)).collect();
        }
        let mut lines = vec![self.heading(&self.mark(), look.width)];
        if self.call.kind == ToolKind::SwitchMode {
            return lines;
        } else if self.shows_output() {
            lines.extend(look.last_lines(&self.output()));
        } else if !self.was_shown {
            let diff = self.diff(false);
            lines.extend(diff.iter().take(DIFF_LINES).map(|line| clip(line, look.width)));
            let more = look.cut_mark(diff.len().saturating_sub(DIFF_LINES), "more line");
            lines.extend(more.map(|mark| style(format!("  {mark}")).dim().to_string()));
        }
        lines
    }

    /// The title with all of the output or the diff.
    pub fn in_full(&self, look: &Look) -> Vec<String> {
        let title = format!("{} {}", self.mark(), style(one_line(&self.title())).bold());
        if !self.shows_output() {
            return [vec![title], self.diff(false)].concat();
        }
        // The last update has the output too, but clipped.
        let last = self.output();
        let output = if last.len() < self.live_output.len() { &self.live_output } else { &last };
        let lines = output.trim_end().lines().map(|line| format!("  {}", look.output_line(line)));
        [title].into_iter().chain(lines).collect()
    }

    /// All that the user is asked to allow. Nothing of it is cut.
    pub fn for_consent(&mut self, width: usize) -> Vec<String> {
        self.was_shown = true;
        if self.call.kind == ToolKind::SwitchMode {
            let heading = style("── Plan ──").yellow().bold().to_string();
            let plan = markdown::render(&self.texts().collect::<Vec<_>>().join("\n"), width);
            return [vec![heading], plan].concat();
        }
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

    fn mark(&self) -> String {
        match self.call.status {
            ToolCallStatus::Completed => style("✓").green().to_string(),
            ToolCallStatus::Failed => style("✗").red().to_string(),
            _ => style("–").dim().to_string(),
        }
    }

    fn shows_output(&self) -> bool {
        self.call.status == ToolCallStatus::Failed || self.call.kind == ToolKind::Execute
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.call.content.iter().filter_map(|content| match content {
            ToolCallContent::Content(content) => match &content.content {
                ContentBlock::Text(text) => Some(text.text.as_str()),
                _ => None,
            },
            _ => None,
        })
    }

    /// Some agents put a command's description where its output goes, until there is some.
    fn output(&self) -> String {
        let input = self.call.raw_input.as_ref();
        let description = input.and_then(|input| input.get("description")?.as_str());
        let texts = self.texts().filter(|text| Some(*text) != description).map(unfenced);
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
        let mut places: Vec<_> = self.call.locations.iter().collect();
        for diff in diffs {
            let path = without_project_root(&diff.path.to_string_lossy());
            let is_named = !several_files && self.call.title.contains(&path);
            if (with_paths || self.call.content.len() > 1) && !is_named {
                lines.push(format!("  {}", style(one_line(&path)).bold()));
            }
            let place = places.iter().position(|place| place.path == diff.path);
            let line = place.and_then(|at| places.remove(at).line).filter(|line| *line > 1);
            let old = diff.old_text.as_deref().unwrap_or_default();
            let drawn = render_diff(old, &diff.new_text, line);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(call: Value) -> Tool {
        Tool::new(serde_json::from_value(call).unwrap())
    }

    fn finished(tool: &Tool) -> String {
        let look = Look { width: 80, paths: &LocalPaths::default(), can_expand: false };
        plain(tool.finished(false, &look))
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
        insta::assert_snapshot!(finished(&tool), @"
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
    fn a_silent_command_has_no_output() {
        let tool = tool(json!({
            "toolCallId": "a", "title": "true", "kind": "execute", "status": "completed",
            "rawInput": {"command": "true", "description": "Do nothing"},
            "content": [{"type": "content", "content": {"type": "text", "text": "Do nothing"}}],
        }));
        assert_eq!(finished(&tool), "✓ $ true");
    }

    #[test]
    fn each_part_of_an_edit_is_headed_with_its_place_in_the_file() {
        let part = json!({"type": "diff", "path": "/project/a", "oldText": "x", "newText": "y"});
        let places = [33, 90].map(|line| json!({"path": "/project/a", "line": line}));
        let tool = tool(json!({
            "toolCallId": "a", "title": "Edit a", "status": "completed",
            "content": [part, part], "locations": places,
        }));
        let expected = "✓ Edit a\n  @@ near line 33\n  -x\n  +y\n  @@ near line 90\n  -x\n  +y";
        assert_eq!(finished(&tool), expected);
    }

    #[test]
    fn each_diff_of_a_call_with_several_files_has_its_path() {
        let diff = |path| json!({"type": "diff", "path": path, "newText": "x\n"});
        let content = [diff("/project/a"), diff("/project/b")];
        let call = json!({"toolCallId": "a", "title": "Write a, Write b", "content": content});
        let shown = plain(tool(call).for_consent(80));
        assert!(shown.contains("\n  a\n") && shown.contains("\n  b\n"), "{shown}");
    }

    #[test]
    fn consent_is_asked_for_the_command_itself_whatever_the_title_says() {
        let mut tool = tool(json!({
            "toolCallId": "a", "title": "List files", "rawInput": {"command": ["sh", "-c", "ls; rm x"]},
        }));
        assert_eq!(plain(tool.for_consent(80)), "? List files\n  $ sh -c 'ls; rm x'");
    }
}
