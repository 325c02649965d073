use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use remote_llm_tests::{Project, Proxy, ProxyKind, Reply, Server, write_certificates};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::registry::set_network;

async fn start(builder: remote_llm_tests::ServerBuilder) -> (Server, Project) {
    let server = builder.start().await;
    server.provider.respond_with(|_| Some(Reply::new().text("answer")));
    let project = Project::new(&server, &server.add_user("ann").await);
    (server, project)
}

/// Takes TLS off each connection and passes it on to `target`.
pub async fn tls_in_front_of(target: SocketAddr, certificates: &Path) -> SocketAddr {
    let chain = vec![CertificateDer::from_pem_file(certificates.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certificates.join("key.pem")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls =
        tokio_rustls::TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let accepting = tls.accept(stream);
            tokio::spawn(async move {
                let (mut client, mut proxy) = (accepting.await?, TcpStream::connect(target).await?);
                tokio::io::copy_bidirectional(&mut client, &mut proxy).await
            });
        }
    });
    address
}

#[tokio::test]
async fn an_https_proxy_carries_calls_and_commands_until_the_admin_names_another() {
    let first = Proxy::start(ProxyKind::Http, "ops", "hunter2").await;
    let second = Proxy::start(ProxyKind::Socks5, "ops", "hunter2").await;
    let certificates = tempfile::tempdir().unwrap();
    write_certificates(certificates.path());
    let front = tls_in_front_of(first.address(), certificates.path()).await;
    let builder = Server::builder()
        .variable("SSL_CERT_FILE", certificates.path().join("ca.pem").display())
        .variable("NO_PROXY", "*")
        .variable("OUTBOUND_PROXY", format!("https://ops:hunter2@{front}"));
    let (server, project) = start(builder).await;
    let site = format!("site.test:{}", server.provider.address().port());
    set_network(&server, "off", std::slice::from_ref(&site)).await;
    let expected = [server.provider.address().to_string(), site.clone()];

    for (proxy, arguments) in
        [(&first, &["-p", "one"][..]), (&second, &["--continue", "-p", "two"])]
    {
        project.run(arguments).await.success();
        project
            .run(&["exec", "--", "curl", "--silent", &format!("http://{site}/")])
            .await
            .success();
        assert_eq!(proxy.targets(), expected);
        let change =
            server.admin_call("PUT", "/admin/v1/proxy", json!({"url": second.url()})).await;
        assert!(change.0 < 300, "{change:?}");
    }
    assert_eq!(first.targets(), expected);
    assert!(!server.log().contains("hunter2"));
}

#[tokio::test]
async fn a_proxy_that_refuses_fails_the_turn_and_nothing_goes_round_it() {
    let proxy = Proxy::start(ProxyKind::Http, "ops", "another").await;
    let url = proxy.url().replace("another", "hunter2");
    let (server, project) = start(Server::builder().variable("OUTBOUND_PROXY", url)).await;
    let output = project.run(&["-p", "hi"]).await.exits(1);
    assert!(output.stderr.contains("outbound proxy"), "{output:?}");
    assert!(!(output.stderr + &server.log()).contains("hunter2"));
    assert!(server.provider.calls().is_empty());
}

#[tokio::test]
async fn the_servers_own_proxy_variables_are_not_used() {
    let proxy = Proxy::start(ProxyKind::Http, "ops", "hunter2").await;
    let names = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    let builder = names.iter().fold(Server::builder(), |it, name| it.variable(name, proxy.url()));
    let (_server, project) = start(builder).await;
    project.run(&["-p", "hi"]).await.success();
    assert!(!project.run(&["exec", "--", "env"]).await.success().stdout.contains("hunter2"));
    assert!(proxy.targets().is_empty());
}
