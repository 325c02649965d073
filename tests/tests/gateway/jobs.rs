use remote_llm_tests::eventually;
use serde_json::{Value, json};

use super::World;

async fn start_job(world: &World, mut job: Value) -> String {
    world.project.run(&["exec", "--", "true"]).await.success();
    let sessions = world.items("/v1/sessions").await;
    let source = sessions.iter().find(|it| !it["label"].as_str().unwrap().ends_with("(job)"));
    (job["from"], job["model"]) = (source.unwrap()["id"].clone(), "scripted".into());
    let (status, job) = world.call("POST", "/v1/jobs", job).await;
    assert_eq!(status, 201, "{job}");
    job["id"].as_str().unwrap().to_owned()
}

async fn job_when(world: &World, id: &str, state: &str) -> Value {
    let path = format!("/v1/jobs/{id}");
    eventually(state, async || {
        Some(world.server.get(&world.token, &path).await.1).filter(|job| job["state"] == state)
    })
    .await
}

#[tokio::test]
async fn a_job_works_on_a_snapshot_is_checked_and_can_be_resumed() {
    let world = World::start().await;
    let prompt = "append notes.txt theirs\nsay Done.";
    let check = "cat notes.txt; exit 7";
    let id = start_job(&world, json!({"prompt": prompt, "write": true, "check": check})).await;
    let (_, job) = world.server.get(&world.token, &format!("/v1/jobs/{id}?wait=50")).await;
    assert_eq!((&job["state"], &job["unapplied"]), (&json!("done"), &json!(true)), "{job}");
    assert_eq!(job["answer"].as_str().unwrap().trim(), "Done.");
    assert_eq!(job["check"], json!({"command": check, "exitCode": 7, "output": "mine\ntheirs\n"}));
    let seen = world.project.run(&["exec", "--", "cat", "notes.txt"]).await.success().stdout;
    assert_eq!([seen, world.project.read("notes.txt")], ["mine\n", "mine\n"]);
    assert_eq!(world.items("/v1/chats").await, [] as [Value; 0]);

    let resume = json!({"prompt": "recall"});
    assert_eq!(world.call("POST", &format!("/v1/jobs/{id}/resume"), resume).await.0, 200);
    let job = job_when(&world, &id, "done").await;
    assert!(job["answer"].as_str().unwrap().contains("append notes.txt"), "{job}");
}

#[tokio::test]
async fn jobs_queue_past_the_cap_and_go_on_after_a_kill() {
    let mut world = World::start().await;
    world.project.run(&["exec", "--", "true"]).await.success();
    world.change_user(json!({"sessionCap": 1})).await;
    let first = start_job(&world, json!({"prompt": "say started\nwait"})).await;
    job_when(&world, &first, "running").await;
    let job = json!({"prompt": "say second", "from": first, "model": "scripted"});
    let second = world.call("POST", "/v1/jobs", job).await.1["id"].as_str().unwrap().to_owned();
    job_when(&world, &second, "queued").await;

    world.server.restart().await;
    let events = format!("/v1/jobs/{first}/events");
    eventually("the first job to go on", async || {
        json!(world.items(&events).await).to_string().contains("server restarted").then_some(())
    })
    .await;
    world.call("POST", &format!("/v1/jobs/{first}/cancel"), ().into()).await;
    job_when(&world, &first, "cancelled").await;
    assert_eq!(
        job_when(&world, &second, "done").await["answer"].as_str().unwrap().trim(),
        "second"
    );
    assert_eq!(world.items("/v1/jobs").await.len(), 2);
}

#[tokio::test]
async fn a_job_needs_a_session_of_its_own_and_ends_with_its_token() {
    let world = World::start().await;
    let id = start_job(&world, json!({"prompt": "wait"})).await;
    let sessions = world.items("/v1/sessions").await;
    let chats = sessions.iter().find(|session| session["id"] != id).unwrap();
    for (job, status) in [
        (json!({"prompt": "x", "id": chats["id"]}), 409),
        (json!({"prompt": "x", "from": "nowhere"}), 404),
        (json!({"prompt": " ", "from": chats["id"]}), 400),
    ] {
        assert_eq!(world.call("POST", "/v1/jobs", job).await.0, status);
    }

    let path = format!("/admin/v1/users/{}/token", world.user);
    let token = world.server.admin_call("POST", &path, ().into()).await.1["token"].take();
    let world = World { token: token.as_str().unwrap().to_owned(), ..world };
    assert_eq!(job_when(&world, &id, "cancelled").await["failure"]["kind"], "unauthorized");
}

#[tokio::test]
async fn a_job_whose_result_cannot_be_stored_fails_for_good_and_offers_its_edits() {
    let world = World::start().await;
    let job = json!({"prompt": "append notes.txt theirs\nwait-for go", "write": true});
    let id = start_job(&world, job).await;
    job_when(&world, &id, "running").await;
    let session = world.server.workspaces().join(&world.user).join("sessions").join(&id);
    let record = session.join("job.json");
    std::fs::remove_file(&record).unwrap();
    std::fs::create_dir(&record).unwrap();
    std::fs::write(session.join("project/go"), "").unwrap();
    assert_eq!(job_when(&world, &id, "failed").await["unapplied"], true);

    std::fs::remove_dir(&record).unwrap();
    let stored = eventually("the record", async || std::fs::read_to_string(&record).ok()).await;
    assert!(stored.contains(r#""state":"failed""#), "{stored}");
}
