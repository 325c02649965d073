//! `remote-llm acp`: the bridge, with the terminal's words for an editor that knows only ACP.

use remote_llm_bridge::Wording;
use remote_llm_client::Setup;
use remote_llm_protocol::Failure;

use crate::changes;
use crate::output::Exit;
use crate::view::notices;

pub async fn run(setup: &Setup) -> Result<Exit, Failure> {
    console::set_colors_enabled(false);
    let wording = Wording {
        notice: notices::of,
        error: notices::error,
        with_slash_commands: notices::with_slash_commands,
        run_slash_command: changes::run_line,
    };
    remote_llm_bridge::serve(setup.clone(), wording).await;
    Ok(Exit::Done)
}
