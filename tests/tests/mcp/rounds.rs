use remote_llm_tests::{Hold, Project, Reply, Request, Server};
use serde_json::json;

use super::host::Host;

const FINDING: &str = r#"{"findings": [{"file": "a.py", "line": 1, "title": "Divides by zero"}]}"#;

/// The mock tells the models of a round apart by their ids.
async fn start(model: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (Server, Project) {
    let server = Server::start().await;
    server.provider.respond_with(move |request| {
        Some(if request.model == "broken" {
            Reply::error(400, "No such model")
        } else {
            model(request)
        })
    });
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("a.py", "x = 1\n");
    project.commit();
    (server, project)
}

#[tokio::test]
async fn a_review_names_who_agreed_and_who_failed_and_can_be_waited_for_again() {
    let hold = Hold::new();
    let held = hold.clone();
    let (server, project) = start(move |_| Reply::new().hold(&held).text(FINDING)).await;
    let mut host = Host::over_stdio(&project);
    assert!(host.refusal("review_changes", json!({})).await.contains("no change to review"));
    project.write("a.py", "x = 1 / 0\n");

    let models = ["gpt/one", "gpt/two", "gpt/broken", "absent"];
    let early = host.call("red_team_review", json!({"models": models, "waitSeconds": 0})).await;
    assert_eq!((&early["complete"], &early["reviewed"]), (&json!(false), &json!([])));
    hold.release();
    let review = host.call("red_team_review", json!({"round": early["round"]})).await;

    assert_eq!(review["complete"], true);
    assert_eq!(review["findings"][0]["agreed"], json!(["gpt/one", "gpt/two"]));
    assert!(review["failed"][0]["failure"]["message"].as_str().unwrap().contains("No such model"));
    assert_eq!(review["failed"][1]["model"], "absent");
    let requests = server.provider.requests();
    assert!(requests.len() == 3 && requests.iter().all(|it| it.mentions("-x = 1\n+x = 1 / 0\n")));
    assert_eq!(host.call("session_list", json!({})).await["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_comparison_shows_each_models_changes_and_check_and_writes_nothing_locally() {
    let (_server, project) = start(|request| match request.tool_results()[..] {
        [] => {
            let write = json!({"path": "a.py", "content": format!("x = '{}'\n", request.model)});
            Reply::new().tool_call("write_file", write)
        }
        _ => Reply::new().text("Changed."),
    })
    .await;
    let mut host = Host::over_stdio(&project);
    let models = ["gpt/one", "gpt/two"];
    let task =
        json!({"prompt": "Rename", "models": models, "write": true, "check": "grep two a.py"});

    let compared = host.call("compare_answers", task).await;

    let changes = json!({"files": 1, "paths": ["a.py"], "added": 1, "removed": 1});
    for (result, exit_code) in [(&compared["results"][0], 1), (&compared["results"][1], 0)] {
        assert_eq!(result["job"]["check"]["exitCode"], exit_code, "{result}");
        assert_eq!((&result["job"]["answer"], &result["changes"]), (&json!("Changed."), &changes));
    }
    assert_eq!(project.read("a.py"), "x = 1\n");
}

#[tokio::test]
async fn a_failed_model_is_no_agreement_and_a_pinned_user_gets_only_the_pin() {
    let (server, mut project) = start(|_| Reply::new().text(r#"{"verdict": "agree"}"#)).await;
    let mut host = Host::over_stdio(&project);
    for (last, expected) in [("gpt/two", "allAgree"), ("gpt/broken", "incomplete")] {
        let claim = json!({"prompt": "x is 1", "models": ["gpt/one", last]});
        assert_eq!(host.call("consensus_check", claim).await["result"], expected);
    }

    let (_, token) = server.create_user(json!({"name": "bo", "pinnedModel": "gpt/one"})).await;
    project.set_variable("GATEWAY_TOKEN", token);
    let question = json!({"prompt": "Is x 1?", "models": ["gpt/two", "claude"]});
    let asked = Host::over_stdio(&project).call("second_opinion", question).await;

    assert_eq!(asked["opinions"].as_array().unwrap().len(), 1);
    assert_eq!(asked["notes"][1], "You are pinned to gpt/one, so claude was not asked.");
    assert_eq!(server.provider.requests().pop().unwrap().model, "one");
}
