use remote_llm_tests::within;

use super::Setting;

#[tokio::test]
async fn echo_repeats_the_prompt_and_tells_of_commands() {
    let setting = Setting::new().await;
    let output = setting.project.run(&["--model", "echo", "-p", "Hello"]).await.success();
    assert!(output.stdout.starts_with("echo: Hello\n") && output.stdout.contains("`!"));

    setting.project.run(&["--model", "echo", "-p", "!echo made > a.txt"]).await.success();
    assert_eq!(setting.project.read("a.txt"), "made\n");
}

#[tokio::test]
async fn exec_passes_every_byte_and_the_exit_status() {
    let setting = Setting::new().await;
    let bytes: Vec<u8> = (0..900_000u32).map(|number| (number % 251) as u8).collect();
    setting.project.write("bytes", &bytes);
    let script = r"cat bytes bytes; printf '\377e' >&2; exit 7";

    let mut command = setting.project.command(&["exec", "--", "sh", "-c", script]);
    let output = within("exec", command.output()).await.unwrap();

    assert!(output.stdout == bytes.repeat(2));
    assert!(output.stderr.windows(2).any(|pair| pair == b"\xffe"));
    assert_eq!(output.status.code(), Some(7));
    let missing = setting.project.run(&["exec", "--", "no-such-program"]).await.exits(127);
    assert!(missing.stderr.contains("cannot run no-such-program"), "{}", missing.stderr);
}

#[tokio::test]
async fn a_child_in_the_background_holds_up_no_turn_and_may_go_on_printing() {
    let setting = Setting::new().await;
    let start = "mkfifo /tmp/go /tmp/done; (cat /tmp/go && echo alive > /tmp/done) & echo started";
    let output = setting.project.run(&["exec", "--", "sh", "-c", start]).await.success();
    assert_eq!(output.stdout, "started\n");

    let poke = "seq 100000 > /tmp/go; cat /tmp/done";
    let output = setting.project.run(&["exec", "--", "sh", "-c", poke]).await.success();
    assert_eq!(output.stdout, "alive\n");
}

#[tokio::test]
async fn exec_runs_in_the_users_folder_even_if_that_is_empty() {
    let setting = Setting::new().await;
    let folder = setting.project.root().join("new/empty");
    std::fs::create_dir_all(&folder).unwrap();
    let mut command = setting.project.command(&["exec", "--", "pwd"]);
    command.current_dir(folder);
    assert_eq!(
        remote_llm_tests::Output::of(command).await.success().stdout,
        "/project/new/empty\n"
    );
}
