//! Builds what an agent is sent. Of the client's request only the content of the prompt gets there.

use remote_llm_agents::ShellRequest;
use remote_llm_protocol::{Failure, Mode, acp, shell_command};

use super::Submission;
use crate::chat::ChatRecord;

const INSTRUCTIONS: &str = "\
You work on a server, in a copy of the user's project. When your turn ends, the changes that you \
made to the working tree are written to the user's own machine. Nothing else goes back: not git \
commits, branches or stashes, and not ignored files such as build output, which stay here between \
turns. The copy's git repository has one made-up commit in place of the real history, and no \
remote. Untracked secrets and dependency folders were not uploaded. Commands reach the network only \
through the proxy in their environment, and a new host may need the user's consent.";

/// What every agent is told, with the user's `own` instructions last.
pub fn instructions(mode: Mode, own: &str) -> String {
    let mut text = INSTRUCTIONS.to_owned();
    if mode == Mode::ReadOnly {
        text.push_str(" In this chat the project is read-only.");
    }
    if !own.trim().is_empty() {
        text.push_str("\n\nThe user's own instructions follow. The project's instructions come first where they differ.\n\n");
        text.push_str(own.trim());
    }
    text
}

/// Refuses what could name a place outside the project.
pub fn check_subfolder(subfolder: &str) -> Result<(), Failure> {
    if !subfolder.is_empty() && subfolder.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Failure::invalid("the subfolder must be a plain path below the project"));
    }
    Ok(())
}

impl Submission {
    pub fn check(&self) -> Result<(), Failure> {
        check_subfolder(&self.request.subfolder)?;
        match &self.request.exec {
            Some(command) if command.is_empty() => Err(Failure::invalid("exec needs a program")),
            None if self.prompt.is_empty() => Err(Failure::invalid("the prompt is empty")),
            _ => Ok(()),
        }
    }

    /// The first piece of text, or the command line.
    pub fn text(&self) -> String {
        let text = self.prompt.iter().find_map(|block| match block {
            acp::ContentBlock::Text(content) => Some(content.text.clone()),
            _ => None,
        });
        self.request.exec.as_ref().map(|command| command.join(" ")).or(text).unwrap_or_default()
    }

    /// For `exec` and `!command`: what the shell peer is sent.
    pub fn command(&self) -> Option<(String, ShellRequest)> {
        let (exec, subfolder) = (self.request.exec.clone(), self.request.subfolder.clone());
        let line = match exec {
            Some(_) => self.text(),
            None => shell_command::in_prompt(&self.prompt)?.to_owned(),
        };
        Some((
            line,
            ShellRequest { exec, input: self.request.input.clone(), subfolder, title: None },
        ))
    }

    /// The prompt, followed by the notes that waited for it.
    pub fn for_agent(&self, record: &mut ChatRecord) -> Vec<acp::ContentBlock> {
        if record.subfolder != self.request.subfolder {
            record.subfolder.clone_from(&self.request.subfolder);
            record.add_note(match record.subfolder.as_str() {
                "" => "The user is now in the project's root folder.".to_owned(),
                folder => format!("The user is in the project's folder {folder}."),
            });
        }
        let mut blocks: Vec<_> =
            self.prompt.iter().cloned().map(without_meta).map(readable).collect();
        let text = self.text();
        let is_command = names_a_command(&text);
        if text.starts_with('/') && !is_command {
            // OpenCode drops, without a word, whatever starts like a command that it does not have.
            blocks.insert(0, "The user writes:\n".to_owned().into());
        }
        // An agent would read notes as the arguments of a slash command.
        if !record.notes.is_empty() && !is_command {
            let notes = std::mem::take(&mut record.notes).join("\n\n");
            blocks.push(format!("<context>\n{notes}\n</context>").into());
        }
        blocks
    }
}

/// A route such as `/api/prices` and a `//` comment do not.
fn names_a_command(text: &str) -> bool {
    let word = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    word.is_some_and(|word| !word.is_empty() && !word.contains('/'))
}

/// Grok drops an embedded text unless its address names a whole file or ends like `#L3-L9`.
fn readable(block: acp::ContentBlock) -> acp::ContentBlock {
    let acp::ContentBlock::Resource(acp::EmbeddedResource {
        resource: acp::EmbeddedResourceResource::TextResourceContents(contents),
        ..
    }) = &block
    else {
        return block;
    };
    let (uri, text) = (&contents.uri, &contents.text);
    let is_range = |part: &str| {
        let ends = part.strip_prefix('L').and_then(|rest| rest.split_once("-L"));
        ends.is_some_and(|(first, last)| [first, last].iter().all(|it| it.parse::<u32>().is_ok()))
    };
    match uri.split_once('#') {
        Some((_, part)) if !is_range(part) => {
            format!("\n<context ref={uri:?}>\n{text}\n</context>").into()
        }
        _ => block,
    }
}

fn without_meta(mut block: acp::ContentBlock) -> acp::ContentBlock {
    match &mut block {
        acp::ContentBlock::Text(content) => content.meta = None,
        acp::ContentBlock::Image(content) => content.meta = None,
        acp::ContentBlock::Audio(content) => content.meta = None,
        acp::ContentBlock::ResourceLink(content) => content.meta = None,
        acp::ContentBlock::Resource(content) => content.meta = None,
        _ => {}
    }
    block
}
