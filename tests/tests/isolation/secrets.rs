use std::fs;
use std::os::unix::fs::PermissionsExt;

use remote_llm_tests::{ADMIN_TOKEN, PROVIDER_KEY, Server};

use super::{project_of, shell};

#[tokio::test]
async fn a_command_finds_no_key_token_data_file_or_other_users_copy() {
    let server = Server::builder().variable("OPERATORS_OWN", "unlisted-value").start().await;
    let (ann, bob) = (project_of(&server, "ann").await, project_of(&server, "bob").await);
    bob.write("bobs-plan.txt", "plan");
    shell(&bob, "touch ~/bobs-note /tmp/bobs-scrap; sleep 600 >/dev/null 2>&1 &").await.success();

    let seen = shell(
        &ann,
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
         find / -path /usr -prune -o -path /proc -prune -o -print",
    )
    .await
    .success()
    .stdout;

    assert!(seen.contains("HOME=/sandbox/home") && seen.contains("/project"), "{seen}");
    for secret in [PROVIDER_KEY, ADMIN_TOKEN, "unlisted-value", "store.db", "bobs-", "sleep\x00600"]
    {
        assert!(!seen.contains(secret), "a command sees {secret}");
    }
    for private in ["/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/root", "/home", "/run"] {
        assert!(seen.lines().all(|line| line != private), "a command sees {private}");
    }
}

#[tokio::test]
async fn a_command_cannot_reach_the_servers_ports() {
    let server = Server::start().await;
    let project = project_of(&server, "ann").await;
    let provider = server.provider.url().rsplit(':').next().unwrap().parse().unwrap();
    let connect = |port: &str| format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/'{port}");

    // The probe itself works: the broker's port in the sandbox answers it.
    shell(&project, &connect("${HTTP_PROXY##*:}")).await.success();
    for port in [server.gateway.port(), server.admin.port(), server.api.port(), provider] {
        let direct = shell(&project, &connect(&port.to_string())).await.exits(1);
        assert!(direct.stderr.contains("Connection refused"), "{direct:?}");
        let request = format!(
            r#"exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}
               printf 'GET http://127.0.0.1:{port}/health HTTP/1.0\r\n\r\n' >&3; head -n1 <&3"#
        );
        let proxied = project.run(&["exec", "--", "bash", "-c", &request]).await.success();
        assert!(proxied.stdout.contains(" 403 "), "{proxied:?}");
    }
}

#[tokio::test]
async fn the_servers_own_files_stay_hidden_in_a_mounted_directory() {
    let mut server = Server::builder()
        .file(".env", "OPERATORS_OWN=1\n")
        .file("tools/tool.txt", "a tool\n")
        .file("home/.cargo/credentials.toml", "token")
        .file("home/.cargo/config.toml", "")
        .file("etc/npmrc", "//registry.test/:_authToken=token")
        .file("xai.key", PROVIDER_KEY)
        .without("XAI_API_KEY")
        .variable("XAI_API_KEY_FILE", "{dir}/xai.key")
        .start()
        .await;
    let root = server.directory().to_owned();
    fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
    server.set_variable("SANDBOX_MOUNTS", root.display());
    server.restart().await;
    let project = project_of(&server, "ann").await;
    let list = format!("cd {} && find . -type f | sort", root.display());
    let expected = "./home/.cargo/config.toml\n./server.log\n./tools/tool.txt\n";
    assert_eq!(shell(&project, &list).await.success().stdout, expected);

    fs::write(root.join("next.key"), "a-rotated-key").unwrap();
    fs::rename(root.join("next.key"), root.join("xai.key")).unwrap();
    assert_eq!(shell(&project, &list).await.success().stdout, expected);
}

#[tokio::test]
async fn a_command_cannot_read_or_stop_the_init() {
    let server = Server::start().await;
    let project = project_of(&server, "ann").await;

    for probe in ["ls /proc/1/fd", "cat /proc/1/environ", "head -c1 /proc/1/mem"] {
        let refused = shell(&project, probe).await;
        assert!(refused.stderr.contains("Permission denied"), "{refused:?}");
    }
    let inherited = project.run(&["exec", "--", "ls", "/proc/self/fd"]).await.success();
    assert_eq!(inherited.stdout, "0\n1\n2\n3\n", "the last is the directory that `ls` reads");

    shell(&project, "touch /tmp/mark; kill -STOP 1; kill -TERM 1; kill -KILL 1").await.success();
    shell(&project, "test -e /tmp/mark").await.success();
}

#[tokio::test]
async fn a_command_has_no_privilege_and_writes_only_its_own_places() {
    let server = Server::builder().variable("SANDBOX_MOUNTS", "{dir}/tools").file("tools/a", "");
    let server = server.start().await;
    let project = project_of(&server, "ann").await;
    let script = format!(
        "id -u; grep CapEff /proc/self/status
         test -w /proc/sys/kernel/core_pattern && echo kernel
         for place in / /etc /usr /dev /sandbox {}/tools /project ~ /tmp /dev/shm; do
             touch $place/new 2>/dev/null && echo $place
         done",
        server.directory().display()
    );
    assert_eq!(
        shell(&project, &script).await.success().stdout,
        "1000\nCapEff:\t0000000000000000\n/project\n/sandbox/home\n/tmp\n/dev/shm\n"
    );
}

#[tokio::test]
async fn a_link_planted_in_home_does_not_lead_a_profiles_file_onto_the_host() {
    let agent = remote_llm_tests::binary("scripted-agent");
    let profile = format!("[agents.a]\ncommand = {agent:?}\nfiles.'settings' = 'ours'\n");
    let server = Server::builder().file("agents.toml", &profile).file("target", "the host's");
    let server = server.variable("AGENTS_CONFIG", "{dir}/agents.toml").start().await;
    let project = project_of(&server, "ann").await;
    let target = server.directory().join("target");
    shell(&project, &format!("ln -s {} ~/settings", target.display())).await.success();

    let answer = project.run(&["--model", "a", "-p", "run cat ~/settings"]).await.success();

    assert_eq!(answer.stdout.trim(), "ours");
    assert_eq!(fs::read_to_string(target).unwrap(), "the host's");
}

#[tokio::test]
async fn a_linked_folder_in_home_does_not_lead_a_profiles_files_into_the_copy() {
    let agent = remote_llm_tests::binary("scripted-agent");
    let files = "files.'.a/rules/own' = 'ours'\nmodes.ask.files.'.a/settings' = 'ours'";
    let profile = format!("[agents.a]\ncommand = {agent:?}\n{files}\n");
    let server = Server::builder().file("agents.toml", &profile);
    let server = server.variable("AGENTS_CONFIG", "{dir}/agents.toml").start().await;
    let project = project_of(&server, "ann").await;
    let own = ["notes/rules/own", "notes/settings"];
    own.iter().for_each(|path| project.write(path, "the project's"));
    shell(&project, "ln -s /project/notes ~/.a").await.success();

    let answer = project.run(&["--model", "a", "-p", "run cat ~/.a/rules/own"]).await.success();

    assert_eq!(answer.stdout.trim(), "ours");
    assert_eq!(own.map(|path| project.read(path)), ["the project's"; 2]);
}
