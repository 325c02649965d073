//! Real clients fetch from a site whose certificate the host trusts.

use std::path::Path;

use remote_llm_tests::{Project, Server, in_own_namespaces, write_certificates};

use super::outbound::tls_in_front_of;
use super::registry::{Registry, set_network};

const CERTIFICATES: &str = "/tmp/certificates";

/// Gives the test a host that trusts only the test's authority and knows the site's name.
async fn on_a_host_of_its_own() -> bool {
    let directory = tempfile::tempdir().unwrap();
    write_certificates(directory.path());
    let hosts = "127.0.0.1 localhost gateway.test impostor.test\n";
    std::fs::write(directory.path().join("hosts"), hosts).unwrap();
    let path = |name| format!("{}/{name}", directory.path().display());
    let binds = [
        ["--ro-bind", &path(""), CERTIFICATES],
        ["--ro-bind", &path("ca.pem"), "/etc/ssl/certs/ca-certificates.crt"],
        ["--ro-bind", &path("hosts"), "/etc/hosts"],
    ];
    in_own_namespaces(binds.as_flattened()).await
}

#[tokio::test]
async fn git_curl_and_python_fetch_over_https() {
    if !on_a_host_of_its_own().await {
        return;
    }
    let registry = Registry::start().await;
    registry
        .publish(
            "seq 200000 > numbers
            git init --quiet --initial-branch main library; cd library
            echo fetched > word; git add word
            git -c user.name=Ann -c user.email=ann@site.test commit --quiet --message One
            git update-server-info",
        )
        .await;
    let front = tls_in_front_of(registry.address, Path::new(CERTIFICATES)).await;
    let server = Server::start().await;
    set_network(&server, "ask", &[front.to_string(), registry.address.to_string()]).await;
    let project = Project::new(&server, &server.add_user("ann").await);
    let exec = async |host: &str, script: &str| {
        project.run(&["--allow-host", host, "exec", "--", "sh", "-ec", script]).await
    };
    let site = format!("https://gateway.test:{}", front.port());
    let fetch = |site: &str| {
        format!(
            "cd $(mktemp -d); git init --quiet
             git fetch --quiet {site}/library/.git main; git show FETCH_HEAD:word"
        )
    };

    let refused = exec("other.test", &fetch(&site)).await;
    assert!(
        refused.code != 0 && refused.stderr.contains("--allow-host gateway.test"),
        "{refused:?}"
    );
    assert!(registry.take_requests().is_empty());

    for site in [&site, &format!("http://{}", registry.address)] {
        assert_eq!(exec("gateway.test", &fetch(site)).await.success().stdout, "fetched\n");
    }
    let python =
        "import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())";
    for download in ["curl --silent --show-error", &format!("python3 -c '{python}'")] {
        let script = format!("{download} {site}/numbers > /tmp/got; seq 200000 | cmp - /tmp/got");
        exec("gateway.test", &script).await.success();
    }

    // The tunnel leaves the check of the certificate to the command: this is curl's status for it.
    let wrong_name = format!("curl --silent https://impostor.test:{}/numbers", front.port());
    exec("impostor.test", &wrong_name).await.exits(60);
}
