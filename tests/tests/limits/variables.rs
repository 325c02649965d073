//! `env import`.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Project, Server};

#[tokio::test]
async fn a_files_variables_are_named_and_then_set_and_no_value_is_shown() {
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    let import = ["env", "import", ".env"];

    project.write(".env", "A=hunter2\nB=${GATEWAY_TOKEN}\n");
    let said = project.run(&import).await.exits(1).stderr;
    assert!(said.contains(".env: line 2") && !said.contains("hunter2"), "{said}");

    project
        .write(".env", "\u{feff}export A=hunter2\r\nB=\"$A\r\nb\"\r\nHOME=/x\r\nGATEWAY_TOKEN=y");
    let mut terminal = Terminal::start(&project, &import);
    terminal.shows("Set 2 variables, which the agent can read?").await;
    terminal.press("\r");
    assert_eq!(terminal.exit_status().await, 1);
    assert_eq!(project.run(&["env"]).await.success().stdout, "");

    let mut terminal = Terminal::start(&project, &import);
    terminal.shows("[y/N]").await;
    terminal.press("y\r");
    assert_eq!(terminal.exit_status().await, 0);
    assert_eq!(project.run(&["exec", "printenv", "B"]).await.success().stdout, "hunter2\nb\n");

    assert_eq!(
        project.run(&import).await.success().stdout,
        "A (replaces its value)\nB (replaces its value)\n\
         GATEWAY_TOKEN (left out: it would let the agent act as you)\n\
         HOME (left out: the sandbox has its own)\n\
         Set 2 variables for this project's commands. The agent can read them.\n"
    );
}
