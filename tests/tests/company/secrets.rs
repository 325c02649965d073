use remote_llm_tests::{Output, World};

#[tokio::test]
async fn a_wrong_key_stops_the_server_and_a_rotation_keeps_each_variable() {
    let World { mut server, project, relay: _relay, .. } = World::start().await;
    let mut setting = project.spawn_with_input(&["env", "set", "DATABASE"]);
    setting.send("hunter2\n").await;
    setting.finish().await.success();
    let made = Output::of(server.command(&["store", "key"])).await.success().stdout;
    server.terminate().await;

    server.set_variable("SECRET_KEY", "a-new-key-that-is-made-up");
    let refusal = Output::of(server.command(&[])).await.exits(1);
    assert!(
        refusal.stderr.contains("not the key that the secrets were encrypted with"),
        "{refusal:?}"
    );
    for previous in [made.trim(), ""] {
        server.set_variable("SECRET_KEY_PREVIOUS", previous);
        server.restart().await;
        let shown = project.run(&["exec", "--", "printenv", "DATABASE"]).await.success();
        assert_eq!(shown.stdout, "hunter2\n");
    }
    assert!(!server.log().contains(made.trim()));
}
