//! The usual tools reach an allowed host by its name, and no other, whether or not they use a proxy.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Output, Project, Server, ServerBuilder, in_own_namespaces};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::registry::{Registry, set_network, shell};

const GIT_HOME: &str = "/tmp/git";

const PACKAGES: &str = r#"zip() { /usr/bin/python3 -m zipfile --create "$@"; }
    mkdir -p test/greet/1 greet.test/m/@v greet.test/m@v1.0.0 package greet-1.0.0/src gr/ee
    echo '<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><version>1</version>
      <artifactId>greet</artifactId><packaging>pom</packaging></project>' >test/greet/1/greet-1.pom

    echo 'module greet.test/m' | tee greet.test/m@v1.0.0/go.mod >greet.test/m/@v/v1.0.0.mod
    echo '{"Version": "v1.0.0"}' >greet.test/m/@v/v1.0.0.info
    /usr/bin/python3 -c 'import zipfile as z, sys
z.ZipFile(sys.argv[1], "w").write(sys.argv[2])' greet.test/m/@v/v1.0.0.zip greet.test/m@v1.0.0/go.mod

    info=greet-1.0.dist-info; mkdir $info; touch $info/RECORD
    printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' >$info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
    zip greet-1.0-py3-none-any.whl $info

    echo '{"name": "greet", "version": "1.0.0"}' >package/package.json; tar czf greet.tgz package

    printf '[package]\nname = "greet"\nversion = "1.0.0"\n' >greet-1.0.0/Cargo.toml
    touch greet-1.0.0/src/lib.rs; tar czf greet.crate greet-1.0.0
    echo "{\"dl\": \"http://allowed.test:${URL##*:}/{crate}.crate\"}" >config.json
    printf '{"name":"greet","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}\n' \
      "$(sha256sum greet.crate | cut -d' ' -f1)" >gr/ee/greet"#;

/// Each fetches from `$URL` in an empty directory, and must ask for the path beside it.
const TOOLS: [(&str, &str); 6] = [
    (
        r#"echo "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
          <parent><groupId>test</groupId><artifactId>greet</artifactId><version>1</version></parent>
          <repositories><repository><id>central</id><url>$URL</url></repository></repositories>
          </project>" >pom.xml
        mvn --batch-mode --quiet -Dmaven.repo.local=cache validate"#,
        "/test/greet/1/greet-1.pom",
    ),
    (
        r#"echo "repositories { maven { url '$URL' } }; configurations { app }
          dependencies { app 'test:greet:1@pom' }; println configurations.app.singleFile" >build.gradle
        gradle --no-daemon --quiet help"#,
        "/test/greet/1/greet-1.pom",
    ),
    (
        "GOPROXY=$URL GOSUMDB=off go mod download -modcacherw greet.test/m@v1.0.0",
        "/greet.test/m/@v/v1.0.0.zip",
    ),
    (
        "/usr/bin/python3 -m pip download --no-index --retries 0 $URL/greet-1.0-py3-none-any.whl",
        "/greet-1.0-py3-none-any.whl",
    ),
    ("npm install --no-audit --no-update-notifier --fetch-retries 0 $URL/greet.tgz", "/greet.tgz"),
    (
        r#"mkdir src; touch src/lib.rs
        printf '[package]\nname = "app"\n[dependencies]\ngreet = {version = "1", registry = "team"}' >Cargo.toml
        CARGO_REGISTRIES_TEAM_INDEX=sparse+$URL/ CARGO_NET_RETRY=0 cargo fetch"#,
        "/greet.crate",
    ),
];

/// Gives the test a host with no network but its loopback, where two names lead to the registries.
async fn on_a_host_of_its_own() -> bool {
    let directory = tempfile::tempdir().unwrap();
    let [hosts, users] = ["hosts", "passwd"].map(|name| directory.path().join(name));
    fs::write(&hosts, "127.0.0.1 localhost\n127.0.0.2 allowed.test other.test\n").unwrap();
    fs::write(&users, format!("git:x:1000:1000::{GIT_HOME}:/bin/sh\n")).unwrap();
    let [hosts, users] = [&hosts, &users].map(|path| path.to_str().unwrap());
    in_own_namespaces(&["--ro-bind", hosts, "/etc/hosts", "--ro-bind", users, "/etc/passwd"]).await
}

/// The admin lets names lead to the registries' address. Each name still needs the user's consent.
async fn start(server: ServerBuilder) -> (Server, Project) {
    let server = server.start().await;
    set_network(&server, "ask", &["127.0.0.2".to_owned()]).await;
    let project = Project::new(&server, &server.add_user("ann").await);
    (server, project)
}

async fn exec(project: &Project, script: &str) -> Output {
    let script = format!("cd $(mktemp -d)\n{script}");
    project.run(&["--allow-host", "allowed.test", "exec", "--", "bash", "-ec", &script]).await
}

#[track_caller]
fn assert_refused(output: &Output, reason: &str) {
    assert!(output.code != 0 && output.stderr.contains(reason), "{output:?}");
}

#[tokio::test]
async fn a_program_without_a_proxy_is_under_the_same_rules() {
    if !on_a_host_of_its_own().await {
        return;
    }
    let (registry, (server, project)) = (Registry::start().await, start(Server::builder()).await);
    registry.publish("seq 200000 >numbers").await;
    let port = registry.address.port();
    let fetch = async |host: &str| {
        let curl = format!("curl --silent --noproxy '*' --output got http://{host}:{port}/numbers");
        exec(&project, &format!("{curl}; seq 200000 | cmp - got")).await
    };

    assert_refused(&fetch("other.test").await, "--allow-host other.test");
    assert_refused(&fetch("10.9.8.7").await, "10.9.8.7 is the server itself, or a private");
    assert!(registry.take_requests().is_empty());
    fetch("Allowed.Test.").await.success();

    let mut shell = Terminal::start(&project, &["--allow-host", "other.test", "shell"]);
    shell.shows("$").await;
    shell.press(&format!("curl --silent --noproxy '*' other.test:{port}/numbers | wc -l; exit\r"));
    shell.shows("200000").await;
    assert_eq!(shell.exit_status().await, 0);

    set_network(&server, "open", &[]).await;
    assert_refused(&fetch("allowed.test").await, "allowed.test is the server itself");
    set_network(&server, "off", &[]).await;
    assert_refused(&fetch("allowed.test").await, "not allowed to reach allowed.test");
    assert_eq!(registry.take_requests(), ["/numbers"; 2]);
}

#[tokio::test]
async fn every_address_that_a_dev_server_prints_answers() {
    if !on_a_host_of_its_own().await {
        return;
    }
    let (_server, project) = start(Server::builder()).await;
    let script = r#"echo served >page
        serve() {
          /usr/bin/python3 -m http.server --bind $1 $2 >/dev/null 2>&1 &
          until curl --silent --output /dev/null localhost:$2; do sleep 0.05; done
        }
        serve 0.0.0.0 8000; serve ::1 8001
        for address in {0.0.0.0,127.0.0.1,127.0.1.1,localhost,app.localhost,$(hostname)}:8000 \
            {[::],[::1],localhost,app.localhost}:8001; do
          curl --silent --fail $address/page || echo "$address with the proxy"
          curl --silent --fail --noproxy '*' $address/page || echo "$address without it"
        done | uniq; getent hosts app.localhost >/dev/null"#;
    let output = exec(&project, script).await.success();
    assert_eq!((&*output.stdout, &*output.stderr), ("served\n", ""));
}

#[tokio::test]
#[ignore = "needs Maven, Gradle and Go, which `scripts/test --all` installs"]
async fn maven_gradle_go_pip_npm_and_cargo_fetch_from_an_allowed_host_and_no_other() {
    if !on_a_host_of_its_own().await {
        return;
    }
    let tools = Path::new(env!("CARGO")).parent().unwrap();
    let server = Server::builder().variable("SANDBOX_PATH", tools.display());
    let server = server.variable("SANDBOX_MOUNTS", tools.parent().unwrap().display());
    let (registry, (_server, project)) = (Registry::start().await, start(server).await);
    registry.publish(PACKAGES).await;
    for (script, wanted) in TOOLS {
        let fetch = async |host: &str| {
            let url = format!("http://{host}:{}", registry.address.port());
            let quick = "export JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'";
            exec(&project, &format!("URL={url}; {quick}\n{script}")).await
        };
        assert_refused(&fetch("other.test").await, "--allow-host other.test");
        assert!(registry.take_requests().is_empty(), "{script}");
        fetch("allowed.test").await.success();
        assert!(registry.take_requests().iter().any(|path| path == wanted), "{script}");
    }
}

#[tokio::test]
#[ignore = "needs Dropbear, which `scripts/test --all` installs"]
async fn git_fetches_over_ssh_from_an_allowed_host_and_no_other() {
    if !on_a_host_of_its_own().await {
        return;
    }
    let (_server, project) = start(Server::builder()).await;
    let make_key = "ssh-keygen -q -t ed25519 -N '' -f ~/key; cat ~/key.pub";
    let key = exec(&project, make_key).await.success().stdout;
    let make_host = format!(
        "mkdir -p {GIT_HOME}/.ssh; cd {GIT_HOME}; echo '{key}' >.ssh/authorized_keys; chmod -R go= .
         dropbearkey -t ed25519 -f host_key; git init -q library; cd library; echo fetched >word
         git add word; git -c user.name=Ann -c user.email=ann@site.test commit -qm One"
    );
    shell(Path::new("/"), &make_host).await;
    let (port, connections) = serve_ssh().await;
    let clone = async |host: &str| {
        let ssh = format!("ssh -i ~/key -p {port} -o StrictHostKeyChecking=accept-new");
        let clone = format!("GIT_SSH_COMMAND='{ssh}' git clone -q git@{host}:library");
        exec(&project, &format!("{clone}; cat library/word")).await
    };

    assert_refused(&clone("other.test").await, "--allow-host other.test");
    assert_eq!(connections.load(Ordering::SeqCst), 0);
    assert_eq!(clone("allowed.test").await.success().stdout, "fetched\n");
}

/// Gives the port, and the number of connections so far.
async fn serve_ssh() -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let (port, connections) =
        (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
    let counted = connections.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            counted.fetch_add(1, Ordering::SeqCst);
            let stream = OwnedFd::from(stream.into_std().unwrap());
            let mut dropbear = Command::new("dropbear");
            dropbear.args(["-i", "-s", "-r", &format!("{GIT_HOME}/host_key")]);
            dropbear.stdin(stream.try_clone().unwrap()).stdout(stream).status().await.unwrap();
        }
    });
    (port, connections)
}
