use remote_llm_tests::{AcpClient, Reply};
use serde_json::{Value, json};

use super::World;

fn current<'a>(options: &'a Value, id: &str) -> &'a Value {
    let options = options["configOptions"].as_array().unwrap();
    &options.iter().find(|option| option["id"] == id).unwrap()["currentValue"]
}

async fn set(client: &mut AcpClient, chat: &str, id: &str, value: &str) -> Result<Value, Value> {
    let params = json!({"sessionId": chat, "configId": id, "value": value});
    client.request("session/set_config_option", params).await
}

#[tokio::test]
async fn only_listed_methods_work_and_bad_frames_cost_no_connection() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "echo"})).await;
    for method in ["fs/read_text_file", "terminal/create", "authenticate", "_x/y"] {
        assert_eq!(client.request(method, json!({})).await.unwrap_err()["code"], -32601);
    }
    client.send("{not json").await;
    client.wait_for(|frame| frame["error"]["code"] == -32700).await;
    let load = json!({"sessionId": "../../other", "cwd": "/", "mcpServers": []});
    assert_eq!(client.request("session/load", load).await.unwrap_err()["code"], -32002);
    let outside = json!({"sessionId": chat, "prompt": [{"type": "text", "text": "!pwd"}],
        "_meta": {"remote-llm": {"turn": "t", "subfolder": "../.."}}});
    assert_eq!(client.request("session/prompt", outside).await.unwrap_err()["code"], -32602);
    client.prompt(&chat, "still here").await.unwrap();
    assert!(client.text().contains("still here"));
}

#[tokio::test]
async fn a_clients_folder_and_mcp_servers_never_reach_the_host() {
    let world = World::start().await;
    let mut client = AcpClient::connect(&world.server, &world.token, "one").await;
    let marker = world.server.directory().join("ran");
    let server = json!({"name": "x", "command": "/usr/bin/touch", "args": [marker], "env": []});
    let params = json!({"cwd": "/etc", "mcpServers": [server], "additionalDirectories": ["/root"],
        "_meta": {"remote-llm": {"model": "scripted"}}});
    let chat = client.request("session/new", params).await.unwrap()["sessionId"].take();
    client.prompt(chat.as_str().unwrap(), "run pwd > here").await.unwrap();
    let here = std::fs::read_to_string(world.server.copies()[0].join("here")).unwrap();
    assert_eq!((here.as_str(), marker.exists()), ("/project\n", false));
}

#[tokio::test]
async fn two_users_with_one_session_id_have_two_sessions() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("same", json!({"model": "echo"})).await;
    client.prompt(&chat, "!echo secret > file").await.unwrap();

    let token = world.server.add_user("bob").await;
    let mut other = AcpClient::connect(&world.server, &token, "same").await;
    let load = json!({"sessionId": chat, "cwd": "/", "mcpServers": []});
    assert!(other.request("session/load", load).await.is_err());
    assert_eq!(other.request("session/list", json!({})).await.unwrap()["sessions"], json!([]));
    let own = other.new_chat(json!({})).await;
    other.prompt(&own, "!test -e file || echo absent > report").await.unwrap();
    assert_eq!(world.server.copies().iter().filter(|it| it.join("report").exists()).count(), 1);
}

#[tokio::test]
async fn settings_last_over_a_restart_and_a_chat_can_be_listed_and_deleted() {
    let mut world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({})).await;
    assert!(set(&mut client, &chat, "model", "nobody").await.is_err());
    set(&mut client, &chat, "model", "echo").await.unwrap();
    client.prompt(&chat, "The title\nand more").await.unwrap();
    set(&mut client, &chat, "effort", "high").await.unwrap();
    client
        .request("session/set_mode", json!({"sessionId": chat, "modeId": "read-only"}))
        .await
        .unwrap();

    world.server.restart().await;
    let mut client = AcpClient::connect(&world.server, &world.token, "one").await;
    let listed = client.request("session/list", json!({})).await.unwrap();
    assert_eq!(listed["sessions"][0]["title"], "The title");
    let load = json!({"sessionId": chat, "cwd": "/", "mcpServers": []});
    let options = client.request("session/load", load).await.unwrap();
    assert_eq!(
        ["model", "mode", "effort"].map(|id| current(&options, id)),
        ["echo", "read-only", "high"]
    );
    assert!(client.text().contains("echo: The title"), "the history comes before the response");

    client.prompt(&chat, "one more").await.unwrap();
    client.request("session/delete", json!({"sessionId": chat})).await.unwrap();
    assert_eq!(client.request("session/list", json!({})).await.unwrap()["sessions"], json!([]));
}

#[tokio::test]
async fn an_agent_is_told_what_happened_without_it() {
    let world = World::start().await;
    let text = json!({"text": "Answer in French."});
    assert_eq!(world.call("PUT", "/v1/instructions", text).await.0, 200);
    let (mut client, chat) = world.chat("one", json!({"model": "echo"})).await;
    client.prompt(&chat, "The word is quince.").await.unwrap();
    client.prompt(&chat, "!expr 6 '*' 7").await.unwrap();

    world.change_user(json!({"pinnedModel": "gpt"})).await;
    world.server.provider.push(Reply::new().text("Bien."));
    client.prompt(&chat, "Go on.").await.unwrap();
    let [request] = &world.server.provider.requests()[..] else { panic!("not one call") };
    assert!(request.mentions("quince") && request.mentions("status 0:\n42"), "{:?}", request.items);
    assert!(request.system.contains("Answer in French.") && request.system.contains("commits"));
    assert!(client.text().contains("gpt takes over this chat"));
}

#[tokio::test]
async fn a_model_becomes_the_default_only_with_a_turn_that_works() {
    let world = World::start().await;
    for (steps, status, expected) in [("fail no such model", 1, "gpt"), ("say yes", 0, "scripted")]
    {
        world.project.run(&["--model", "scripted", "-p", steps]).await.exits(status);
        let models = world.items("/v1/models").await;
        assert_eq!(models.iter().find(|it| it["default"] == true).unwrap()["model"], expected);
    }
}

#[tokio::test]
async fn a_script_in_ask_mode_is_told_why_it_was_denied() {
    let world = World::start().await;
    let arguments = ["--model", "scripted", "--mode", "ask", "-p", "ask Run the tool"];
    let output = world.project.run(&arguments).await.success();
    assert_eq!(output.stdout, "denied\n");
    assert!(output.stderr.contains("Nobody can be asked"), "{output:?}");
}
