//! Consent in `ask` mode, from the terminal that asked and from another machine.

use remote_llm_tests::{Project, Relay, Reply, Server};
use serde_json::json;

use super::{edit_notes, start};
use remote_llm_tests::terminal::Terminal;

const ASK: [&str; 4] = ["--model", "gpt", "--mode", "ask"];

fn append_a_line() -> Reply {
    Reply::new().tool_call("run_command", json!({"command": "echo ran >> log.txt"}))
}

#[tokio::test]
async fn the_diff_and_the_command_are_shown_and_the_answer_holds() {
    let (server, project) = start().await;
    server.provider.push(append_a_line());
    server.provider.push(edit_notes("two", "three"));
    server.provider.push(Reply::new().text("Understood."));
    let mut terminal = Terminal::chat(&project, &ASK).await;
    terminal.enter("go");
    terminal.shows("Allow this?").await;
    terminal.shows("echo ran >> log.txt").await;
    terminal.press("1");
    terminal.shows("+three").await;
    terminal.shows("Allow this?").await;
    terminal.press("\x1b");
    terminal.stops_showing("Allow this?").await;
    terminal.ends_turn_with("Ask anything").await;
    assert_eq!(
        (project.read("log.txt"), project.read("notes.txt")),
        ("ran\n".into(), "one\ntwo\n".into())
    );
}

#[tokio::test]
async fn an_answer_given_offline_arrives_once_the_link_is_back() {
    let (server, mut project) = start().await;
    let relay = Relay::start(server.gateway).await;
    project.through(&relay);
    server.provider.push(append_a_line());
    server.provider.push(Reply::new().text("Finished."));
    let mut terminal = Terminal::chat(&project, &ASK).await;
    terminal.enter("go");
    terminal.shows("Allow this?").await;
    relay.set_down(true);
    relay.cut();
    terminal.shows("Reconnecting").await;
    terminal.press("\r");
    terminal.stops_showing("Allow this?").await;
    relay.set_down(false);
    terminal.ends_turn_with("Finished.").await;
    assert_eq!(project.read("log.txt"), "ran\n");
}

#[tokio::test]
async fn another_machine_attaches_and_approves_without_syncing() {
    let server = Server::start().await;
    let token = server.add_user("ann").await;
    let (desk, laptop) = (Project::new(&server, &token), Project::new(&server, &token));
    server.provider.push(append_a_line());
    server.provider.push(Reply::new().text("Finished."));
    let mut at_desk = Terminal::chat(&desk, &ASK).await;
    at_desk.enter("started at the desk");
    at_desk.shows("Allow this?").await;

    let mut on_laptop = Terminal::start(&laptop, &["attach"]);
    on_laptop.shows("› started at the desk").await;
    on_laptop.shows("Allow this?").await;
    on_laptop.press("1");
    on_laptop.ends_turn_with("1 file changed").await;
    at_desk.ends_turn_with("Finished.").await;
    at_desk.shows("allowed elsewhere").await;
    assert_eq!(desk.read("log.txt"), "ran\n");
    assert!(!laptop.exists("log.txt"));
}

#[tokio::test]
async fn one_turn_asks_at_a_terminal_and_denies_without_one() {
    let (_server, project) = start().await;
    let arguments = ["--model", "scripted", "--mode", "ask", "-p", "ask Deploy"];
    let unattended = project.run(&arguments).await;
    assert!(unattended.stdout.contains("denied"), "{unattended:?}");

    let mut terminal = Terminal::start(&project, &arguments);
    terminal.shows("Allow? [y]es").await;
    terminal.press("y\r");
    terminal.shows("allowed").await;
    assert_eq!(terminal.exit_status().await, 0);
}

#[tokio::test]
async fn one_turn_takes_a_yes_for_a_host() {
    let (server, project) = start().await;
    // `localhost` is then an unlisted name with an address that may be reached: the mock's.
    let site = server.provider.address();
    let settings = json!({"networkPolicy": "ask", "allowedHosts": [site.to_string()]});
    assert!(server.admin_call("PATCH", "/admin/v1/settings", settings).await.0 < 300);
    let url = format!("http://localhost:{}/none", site.port());
    let fetch = format!("!curl -s --noproxy '' -o /dev/null -w 'status=%{{http_code}}' {url}");
    let mut terminal = Terminal::start(&project, &["-p", &fetch]);
    terminal.shows("Allow for this project? [y]es").await;
    terminal.press("y\r");
    terminal.shows("status=404").await;
}
