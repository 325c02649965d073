//! From the terminal to the phone and back, for any agent and any deployment.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{MockProvider, Project, Reply, Server};
use serde_json::json;

use super::{PICTURES, finish, phone, runs_with_gpt};

const CART: &str =
    "export function total(items) {\n  return sum(items.map((item) => item.price));\n}\n";
const FIRST: &str = "sed -i 's/item.price/item.price * item.count/' cart.js \
    && echo Plum > gift.txt && git add -A && git commit -qm 'Count each item'";

pub struct Journey<'a> {
    pub project: &'a Project,
    pub provider: &'a MockProvider,
    pub model: &'a str,
    /// Asks "Which fruit?", with the option "Plum".
    pub asks: Reply,
    pub runs: &'a dyn Fn(&str) -> Reply,
    /// With a folder for them, each screen is checked in light and dark.
    pub pictures: Option<&'a str>,
}

#[tokio::test]
async fn a_killed_terminals_turn_is_answered_on_a_phone_and_the_next_run_brings_both_turns() {
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    Journey { pictures: Some(PICTURES), ..Journey::with_gpt(&project, &server.provider) }
        .run()
        .await;
}

impl<'a> Journey<'a> {
    pub fn with_gpt(project: &'a Project, provider: &'a MockProvider) -> Self {
        let question = json!({"question": "Which fruit?", "options": ["Pear", "Plum"]});
        let asks = Reply::new()
            .text("The total in `cart.js` ignores quantities. One thing first.")
            .tool_call("ask_user", json!({ "questions": [question] }));
        Self { project, provider, model: "gpt", asks, runs: &runs_with_gpt, pictures: None }
    }

    pub async fn run(self) {
        let Self { project, provider, model, asks, runs, pictures } = self;
        project.write("cart.js", CART);
        project.commit();
        let mut terminal = Terminal::chat(project, &["--model", model]).await;
        provider.push(asks);
        provider.push(runs(FIRST));
        provider
            .push(Reply::new().text("The total now counts **each item**, and it is committed."));
        provider.push(runs("echo 'Totals count each item.' > NEWS.md"));
        provider.push(Reply::new().text("The news are written."));
        terminal.enter("Fix the cart's total, and add a gift");
        terminal.shows("Which fruit?").await;
        terminal.kill().await;

        let pictures = Vec::from_iter(pictures.map(|folder| ("PICTURES", folder)));
        let script = phone("page-journey.js", project, &pictures).await;
        finish(script, &["answered", "read", "followed up"]).await;

        let was_told = |it: &remote_llm_tests::Request| it.tool_results().concat().contains("Plum");
        assert!(provider.requests().iter().any(was_told));
        assert!(!project.exists("gift.txt"));
        project.run(&["exec", "true"]).await.success();
        assert!(project.read("cart.js").contains("item.price * item.count"));
        assert_eq!(project.read("NEWS.md"), "Totals count each item.\n");
        assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Count each item\n");
        assert_eq!(project.git(&["status", "--short"]), "?? NEWS.md\n");
    }
}
