//! Builds what an agent is sent. Of the client's request only the content of the prompt gets there.

use remote_llm_agents::{LOCAL_COMMAND_TOOL, LocalTools};
use remote_llm_protocol::{Mode, acp};

use crate::chat::ChatRecord;
use crate::session::Turn;

const INSTRUCTIONS: &str = "\
You work on a server, in a copy of the user's project. When your turn ends, the changes that you \
made to the working tree are written to the user's own machine, with your commits, branches, tags \
and stashes. Nothing else goes back: ignored files such as build output stay here between turns. \
Finish or abort a merge or rebase that you begin. You have no credentials to push with. \
Untracked secrets and dependency folders were not uploaded. Commands reach other hosts only \
over TCP, and a new host may need the user's consent. A refused one looks like a reset connection \
or a proxy's 403.";

/// What every agent is told, with the user's `own` instructions last.
pub fn instructions(mode: Mode, local: Option<&LocalTools>, own: &str) -> String {
    let mut text = INSTRUCTIONS.to_owned();
    if local.is_some_and(|local| local.has_commands) {
        text += &format!(
            " For what needs the user's credentials or machine, such as `git push` or `gh pr \
             create`, commit here and then call the MCP tool `{LOCAL_COMMAND_TOOL}`, which asks \
             them each time. Build, test and edit here, and do not ask again for what they declined."
        );
    }
    if mode.is_read_only() {
        text.push_str(" In this chat the project is read-only.");
    }
    if mode == Mode::Plan {
        text.push_str(
            " Explore it and present a plan. It becomes writable once the user approves.",
        );
    }
    if !own.trim().is_empty() {
        text.push_str("\n\nThe user's own instructions follow. The project's instructions come first where they differ.\n\n");
        text.push_str(own.trim());
    }
    text
}

/// The prompt, followed by the notes that waited for it.
pub fn for_agent(turn: &Turn, record: &mut ChatRecord) -> Vec<acp::ContentBlock> {
    if record.subfolder != turn.request.subfolder {
        record.subfolder.clone_from(&turn.request.subfolder);
        record.add_note(match record.subfolder.as_str() {
            "" => "The user is now in the project's root folder.".to_owned(),
            folder => format!("The user is in the project's folder {folder}."),
        });
    }
    let head = turn.request.sync.as_ref().and_then(|sync| sync.head.as_ref());
    if let Some(to) = head.and_then(|head| head.branch.as_ref())
        && let Some(from) = record.branch.replace(to.clone()).filter(|from| from != to)
    {
        record.add_note(format!(
            "The user's project has switched from branch {from} to {to}, and the files follow."
        ));
    }
    let mut blocks: Vec<_> = turn.prompt.iter().cloned().map(without_meta).map(readable).collect();
    let text = turn.text();
    let is_command = names_a_command(text);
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

/// The same for a message to a turn that runs. A command must be a prompt of its own.
pub fn as_message(
    blocks: &[acp::ContentBlock],
    takes_images: bool,
) -> Option<Vec<acp::ContentBlock>> {
    let fits = |block: &acp::ContentBlock| match block {
        acp::ContentBlock::Text(content) => !names_a_command(&content.text),
        acp::ContentBlock::Image(_) => takes_images,
        _ => true,
    };
    blocks
        .iter()
        .all(fits)
        .then(|| blocks.iter().cloned().map(without_meta).map(readable).collect())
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
