//! A chat's updates as lines: those that are final, and those that still change.

mod tasks;

use std::borrow::Cow;

use console::{strip_ansi_codes, style};
use remote_llm_protocol::acp::{
    ContentBlock, EmbeddedResourceResource, Plan, PlanEntryStatus, SessionUpdate, ToolCall,
    ToolCallUpdate,
};

use self::tasks::TaskView;
use super::details::Details;
use super::markdown::Markdown;
use super::paths::{LocalPaths, PathStream};
use super::tool::{Look, Tool};
use super::wrap::{expand_tabs, wrap};
use crate::text::{one_line, visible};

/// How much of a long prompt is repeated.
const PROMPT_LINES: usize = 20;

#[derive(Default)]
pub struct TranscriptView {
    pub width: usize,
    /// The turn is the user's own command, so its output is shown whole.
    pub is_command: bool,
    pub paths: LocalPaths,
    /// Kept only where there is a key to open them.
    details: Option<Details>,
    ready: Vec<String>,
    block: Block,
    /// An empty line is due before the next one that is not.
    gap: bool,
    markdown: Markdown,
    streamed: PathStream,
    prompt: String,
    tools: Vec<Tool>,
    tasks: Vec<TaskView>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Block {
    #[default]
    Nothing,
    Prompt,
    Thought,
    Answer,
    Tools,
    Note,
}

impl TranscriptView {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn with_details(width: usize) -> Self {
        Self { details: Some(Details::default()), ..Self::new(width) }
    }

    pub fn update(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::UserMessageChunk(chunk) => {
                self.begin(Block::Prompt);
                match chunk.content {
                    ContentBlock::Text(text) => self.prompt += &text.text,
                    ContentBlock::Image(_) => self.prompt += " [image]",
                    ContentBlock::Resource(embedded) => {
                        if let EmbeddedResourceResource::TextResourceContents(file) =
                            embedded.resource
                        {
                            self.prompt += &format!("\n[attached: {}]", file.uri);
                        }
                    }
                    _ => {}
                }
            }
            SessionUpdate::AgentMessageChunk(chunk) => self.stream(Block::Answer, chunk.content),
            SessionUpdate::AgentThoughtChunk(chunk) => self.stream(Block::Thought, chunk.content),
            SessionUpdate::ToolCall(call) => {
                self.begin(Block::Tools);
                self.tools.retain(|tool| *tool.id() != call.tool_call_id);
                self.tools.push(Tool::new(call));
                self.retire_tools(Tool::is_over);
            }
            SessionUpdate::ToolCallUpdate(update) => {
                if let Some(tool) =
                    self.tools.iter_mut().find(|tool| *tool.id() == update.tool_call_id)
                {
                    tool.update(update);
                }
                self.retire_tools(Tool::is_over);
            }
            SessionUpdate::Plan(plan) => self.paragraph(&plan_lines(&plan).join("\n")),
            _ => {}
        }
    }

    pub fn prompt(&mut self, text: &str) {
        self.gap_after_block();
        self.block = Block::Prompt;
        self.commit(prompt_lines(text, self.width));
    }

    /// What an `exec` printed, for someone who is attached to it.
    pub fn output(&mut self, text: &str) {
        if self.block != Block::Answer {
            self.stream(Block::Answer, "````\n".into());
        }
        self.stream(Block::Answer, text.into());
    }

    /// Shows the command, the diff or the plan that a permission request is about.
    pub fn consent(&mut self, update: ToolCallUpdate) {
        let id = update.tool_call_id.clone();
        let mut unannounced = Tool::new(ToolCall::new(id.clone(), "Use a tool"));
        let of_tasks = self.tasks.iter_mut().flat_map(|task| &mut task.transcript.tools);
        let tool = of_tasks.chain(&mut self.tools).find(|tool| *tool.id() == id);
        let tool = tool.unwrap_or(&mut unannounced);
        tool.update(update);
        let lines = tool.for_consent(self.width);
        self.paragraph(&lines.join("\n"));
    }

    /// Adds text that is styled and safe already, below other such text.
    pub fn note(&mut self, text: &str) {
        self.begin(Block::Note);
        self.commit(text.lines().map(str::to_owned));
    }

    /// As [`note`](Self::note), but set apart.
    pub fn paragraph(&mut self, text: &str) {
        self.gap_after_block();
        self.note(text);
    }

    /// Prepares for text that someone else prints.
    pub fn make_room(&mut self) {
        self.end_text();
        self.ready.push(String::new());
        (self.block, self.gap) = (Block::Note, false);
    }

    /// Makes everything final.
    pub fn end_turn(&mut self) {
        self.retire_tools(|_| true);
        self.end_text();
        if self.block != Block::Nothing {
            self.begin(Block::Note);
        }
    }

    /// Makes the text so far final. Tools may go on.
    pub fn end_text(&mut self) {
        let held = self.streamed.finish(&self.paths);
        let mut rows = self.markdown.push(&String::from_utf8_lossy(&held), self.width);
        rows.extend(self.markdown.finish(self.width));
        self.commit(self.toned(rows));
        let prompt = std::mem::take(&mut self.prompt);
        self.commit(prompt_lines(&prompt, self.width));
    }

    pub fn take_final(&mut self) -> Vec<String> {
        std::mem::take(&mut self.ready)
    }

    pub fn changing(&self, spinner: &str) -> Vec<String> {
        let mut lines = self.toned(self.markdown.preview(self.width));
        lines.extend(prompt_lines(&self.prompt, self.width));
        lines.extend(self.tools.iter().flat_map(|tool| tool.running(spinner, &self.look())));
        lines.extend(self.tasks.iter().flat_map(|task| task.running(spinner, self.width)));
        if !lines.is_empty() && (self.gap || self.block == Block::Note) {
            lines.insert(0, String::new());
        }
        lines
    }

    /// The whole output, diff or words of every tool and task, with those that still run last.
    pub fn details(&self) -> Vec<Cow<'_, str>> {
        let tools = self.tools.iter().map(|tool| tool.in_full(&self.look()));
        let running = tools.chain(self.tasks.iter().map(|task| task.in_full(self.width)));
        let running = running.flat_map(|lines| [String::new()].into_iter().chain(lines));
        let kept = self.details.iter().flat_map(Details::lines).map(Cow::from);
        kept.chain(running.map(Cow::from)).collect()
    }

    fn look(&self) -> Look<'_> {
        Look { width: self.width, paths: &self.paths, can_expand: self.details.is_some() }
    }

    /// A heading with nothing below it has no more to show.
    fn keep(&mut self, lines: Vec<String>) {
        if let Some(details) = self.details.as_mut().filter(|_| lines.len() > 1) {
            details.add([String::new()].into_iter().chain(lines));
        }
    }

    fn stream(&mut self, block: Block, content: ContentBlock) {
        self.begin(block);
        let text = self.streamed.push(text_of(content).as_bytes(), &self.paths);
        let rows = self.markdown.push(&String::from_utf8_lossy(&text), self.width);
        self.commit(self.toned(rows));
    }

    fn toned(&self, rows: Vec<String>) -> Vec<String> {
        let faint = |row: String| match strip_ansi_codes(&row) {
            plain if plain.is_empty() => String::new(),
            plain => style(plain).dim().italic().to_string(),
        };
        if self.block == Block::Thought { rows.into_iter().map(faint).collect() } else { rows }
    }

    fn retire_tools(&mut self, is_due: impl Fn(&Tool) -> bool) {
        for tool in self.tools.extract_if(.., |tool| is_due(tool)).collect::<Vec<_>>() {
            self.begin(Block::Tools);
            self.commit(tool.finished(self.is_command, &self.look()));
            if self.details.is_some() {
                self.keep(tool.in_full(&self.look()));
            }
        }
    }

    fn begin(&mut self, block: Block) {
        if self.block != block {
            self.gap_after_block();
            self.block = block;
        }
    }

    fn gap_after_block(&mut self) {
        self.end_text();
        self.gap = self.block != Block::Nothing;
    }

    fn commit(&mut self, rows: impl IntoIterator<Item = String>) {
        for row in rows {
            let is_streamed = matches!(self.block, Block::Answer | Block::Thought);
            if row.is_empty() && is_streamed {
                self.gap = true;
                continue;
            }
            self.ready.extend(std::mem::take(&mut self.gap).then(String::new));
            self.ready.push(row);
        }
    }
}

/// What an agent's message says, with a word for what a terminal cannot show.
pub fn text_of(content: ContentBlock) -> String {
    match content {
        ContentBlock::Text(text) => text.text,
        ContentBlock::ResourceLink(link) => link.uri,
        ContentBlock::Image(_) => "[image]".to_owned(),
        _ => "[attachment]".to_owned(),
    }
}

fn prompt_lines(prompt: &str, width: usize) -> Vec<String> {
    let (mut rows, mark) = (Vec::new(), format!("{} ", style("›").cyan().bold()));
    for line in prompt.lines().take(PROMPT_LINES) {
        let line = style(expand_tabs(&visible(line))).bold().to_string();
        rows.extend(wrap(&line, width, if rows.is_empty() { &mark } else { "  " }, "  "));
    }
    if let Some(more @ 1..) = prompt.lines().count().checked_sub(PROMPT_LINES) {
        rows.push(
            style(format!("  … {}", super::figures::count(more, "more line"))).dim().to_string(),
        );
    }
    rows
}

fn plan_lines(plan: &Plan) -> Vec<String> {
    let steps = plan.entries.iter().map(|entry| {
        let step = one_line(&entry.content);
        match entry.status {
            PlanEntryStatus::Completed => style(format!("  ✓ {step}")).dim().to_string(),
            PlanEntryStatus::InProgress => style(format!("  → {step}")).cyan().to_string(),
            _ => format!("  ○ {step}"),
        }
    });
    let heading = (!plan.entries.is_empty()).then(|| style("Plan").bold().to_string());
    heading.into_iter().chain(steps).collect()
}
