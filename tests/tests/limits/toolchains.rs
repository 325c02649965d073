//! Real projects install a dependency and run their tests, with tools from a home directory.

use std::path::{Path, PathBuf};

use remote_llm_tests::{Output, Project, Server};

use super::registry::{Registry, TOKEN, set_network, shell};

/// The policy is `off`, so the registry is all that the tools can reach.
async fn start(registry: &Registry, mounts: &[PathBuf], path: &Path) -> (Server, Project) {
    let mounts = std::env::join_paths(mounts).unwrap();
    let server = Server::builder().variable("SANDBOX_MOUNTS", mounts.display());
    let server = server.variable("SANDBOX_PATH", path.display()).start().await;
    set_network(&server, "off", &[registry.address.to_string()]).await;
    let project = Project::new(&server, &server.add_user("ann").await);
    (server, project)
}

async fn exec(project: &Project, script: &str) -> Output {
    project.run(&["exec", "--", "sh", "-ec", script]).await
}

/// Runs `command` twice, and checks that `tool` is the one in `path`.
async fn check_twice(
    project: &Project,
    registry: &Registry,
    tool: &Path,
    command: &str,
    passed: &str,
) {
    let name = tool.file_name().unwrap().display();
    for downloads in [true, false] {
        let output = exec(project, &format!("command -v {name}; {command}")).await.success();
        assert!(output.stdout.contains(&format!("{}\n", tool.display())), "{output:?}");
        assert!(output.stdout.contains(passed), "{output:?}");
        let requests = registry.take_requests();
        assert_eq!(!requests.is_empty(), downloads, "{requests:?}");
    }
}

#[tokio::test]
async fn cargo() {
    let registry = Registry::start().await;
    registry
        .publish(
            r#"mkdir -p greet-1.0.0/src gr/ee
            printf '[package]\nname = "greet"\nversion = "1.0.0"\n' > greet-1.0.0/Cargo.toml
            echo 'pub const WORD: &str = "hello";' > greet-1.0.0/src/lib.rs
            tar czf greet.crate greet-1.0.0
            echo "{\"dl\": \"$URL/{crate}.crate\"}" > config.json
            printf '{"name":"greet","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}\n' \
              "$(sha256sum greet.crate | cut -d' ' -f1)" > gr/ee/greet"#,
        )
        .await;
    let toolchain = PathBuf::from(shell(Path::new("."), "rustc --print sysroot").await);
    let path = toolchain.join("bin");
    let (_server, project) = start(&registry, &[toolchain], &path).await;
    let index = format!("sparse+http://{}/", registry.address);
    project.write(".cargo/config.toml", format!("registries.team.index = {index:?}\n"));
    project.write(".gitignore", "target\n");
    project.write(
        "Cargo.toml",
        "[package]\nname = \"app\"\nedition = \"2021\"\n\n\
         [dependencies]\ngreet = { version = \"1\", registry = \"team\" }\n",
    );
    project.write("src/lib.rs", "#[test]\nfn greets() { assert_eq!(greet::WORD, \"hello\"); }\n");
    project.commit();

    check_twice(&project, &registry, &path.join("cargo"), "cargo test --lib", "1 passed").await;
    assert!(project.read("Cargo.lock").contains("greet") && !project.exists("target"));
    let again = exec(&project, "cargo test --lib").await.success();
    assert!(!again.stderr.contains("Compiling"), "{again:?}");
}

#[tokio::test]
async fn npm_with_a_setup_script_and_a_private_registrys_token() {
    let registry = Registry::start().await;
    registry
        .publish(
            r#"mkdir package private
            echo '{"name": "greet", "version": "1.0.0"}' > package/package.json
            echo 'module.exports = "hello";' > package/index.js
            tar czf private/greet.tgz package
            printf '{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
              {"name": "greet", "version": "1.0.0", "dist": {"tarball": "%s"}}}}' \
              "$URL/private/greet.tgz" > private/greet"#,
        )
        .await;
    let home = tempfile::tempdir().unwrap();
    let install = r#"mkdir -p .nvm/node/bin .nvm/node/lib; cd .nvm/node
        cp "$(node -p process.execPath)" bin/node
        cp -rL "$(dirname "$(readlink -f "$(command -v npm)")")/.." lib/npm
        ln -s ../lib/npm/bin/npm-cli.js bin/npm"#;
    shell(home.path(), install).await;
    let path = home.path().join(".nvm/node/bin");
    let (server, project) = start(&registry, &[home.path().join(".nvm")], &path).await;
    let url = format!("//{}/private/", registry.address);
    let settings = "audit=false\nupdate-notifier=false\n";
    project.write(".npmrc", format!("registry=http:{url}\n{url}:_authToken=${{TEAM}}\n{settings}"));
    project.write(".gitignore", "node_modules\n");
    project.write(".remote-llm/setup", "#!/bin/sh\nnpm install\n");
    project.write(
        "package.json",
        r#"{"scripts": {"test": "node -p 'require(\"greet\") + 1'"}, "dependencies": {"greet": "1"}}"#,
    );
    project.commit();

    let refused = exec(&project, "npm test").await;
    assert!(refused.code != 0 && refused.stderr.contains("401"), "{refused:?}");
    let mut setting = project.spawn_with_input(&["env", "set", "TEAM"]);
    setting.send(&format!("{TOKEN}\n")).await;
    setting.finish().await.success();
    registry.take_requests();

    check_twice(&project, &registry, &path.join("npm"), "npm test", "hello1").await;
    assert!(project.exists("package-lock.json") && !project.exists("node_modules"));
    assert!(!server.log().contains(TOKEN));
}

#[tokio::test]
async fn pytest_with_a_setup_script() {
    let registry = Registry::start().await;
    registry
        .publish(
            r#"info=greet-1.0.dist-info wheel=greet-1.0-py3-none-any.whl
            mkdir -p $info simple/greet
            echo 'WORD = "hello"' > greet.py
            printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' > $info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
            touch $info/RECORD
            /usr/bin/python3 -m zipfile --create $wheel greet.py $info
            echo "<!DOCTYPE html><a href='/$wheel'>$wheel</a>" > simple/greet/index.html"#,
        )
        .await;
    let home = tempfile::tempdir().unwrap();
    shell(home.path(), "/usr/bin/python3 -m venv --copies --without-pip .pyenv/python").await;
    let path = home.path().join(".pyenv/python/bin");
    let (_server, project) = start(&registry, &[home.path().join(".pyenv")], &path).await;
    project.write(".gitignore", ".venv\n__pycache__\n.pytest_cache\n");
    project.write(
        ".remote-llm/setup",
        "#!/bin/sh -e\npython3 -m venv --system-site-packages .venv\n\
         .venv/bin/pip install --disable-pip-version-check --requirement requirements.txt\n",
    );
    project.write("requirements.txt", format!("-i http://{}/simple\ngreet\n", registry.address));
    project.write("test_app.py", "import greet\ndef test_word():\n    assert greet.WORD\n");
    project.commit();

    let command = ".venv/bin/python -m pytest";
    check_twice(&project, &registry, &path.join("python3"), command, "1 passed").await;
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "");
}
