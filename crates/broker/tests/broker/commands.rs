//! Every host here is this machine. The admin lists the site's address, so the name `localhost`
//! stands for a host that is not listed but has an address which may be reached.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::serve::ListenerExt;
use futures_util::future::join_all;
use remote_llm_broker::{BrokerEvent, Meter, Serving, TurnAccess, Wire};
use remote_llm_store::NetworkPolicy;
use remote_llm_testkit::within;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{Rig, answer, notices, request, serve};

/// A web server that answers with the request that it got.
pub struct Site {
    port: u16,
    connections: Arc<AtomicUsize>,
}

impl Site {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, connections) = (listener.local_addr().unwrap().port(), Arc::default());
        let count: Arc<AtomicUsize> = Arc::clone(&connections);
        let listener = listener.tap_io(move |_| _ = count.fetch_add(1, Ordering::SeqCst));
        let echo = async |uri: http::Uri, headers: http::HeaderMap, body: String| {
            format!("{uri} {headers:?} {body}")
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
        Self { port, connections }
    }

    pub fn at(&self, host: &str) -> String {
        format!("{host}:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

/// A tunnel that has carried a request, or else the proxy's answer.
pub async fn tunnel(serving: &Serving, target: &str) -> Result<TcpStream, String> {
    let mut stream = TcpStream::connect(serving.address()).await.unwrap();
    for request in [format!("CONNECT {target}"), "HEAD /".to_owned()] {
        stream
            .write_all(format!("{request} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut answer = vec![0; 4096];
        let length = within("the proxy", stream.read(&mut answer)).await.unwrap();
        if !answer.starts_with(b"HTTP/1.1 200") {
            return Err(String::from_utf8_lossy(&answer[..length]).into_owned());
        }
    }
    Ok(stream)
}

async fn under(policy: NetworkPolicy) -> (Rig, Site) {
    let (rig, site) = (Rig::start().await, Site::start().await);
    rig.set(|settings| {
        settings.network_policy = policy;
        settings.allowed_hosts = vec![site.at("127.0.0.1").parse().unwrap()];
    })
    .await;
    (rig, site)
}

fn command(rig: &Rig, project: &str, allowed_hosts: &[&str]) -> Meter {
    let allowed_hosts = allowed_hosts.iter().map(ToString::to_string).collect();
    let project = Some(project.parse().unwrap());
    rig.gate.begin_turn(TurnAccess { project, allowed_hosts, ..TurnAccess::default() })
}

async fn reaches(rig: &Rig, site: &Site) -> bool {
    tunnel(&rig.serving, &site.at("localhost")).await.is_ok()
}

async fn respond(meter: &mut Meter, choice: Option<bool>) {
    let BrokerEvent::AskHost { host, answer } = within("a question", meter.next()).await else {
        panic!("expected a question");
    };
    assert_eq!(host, "localhost");
    answer.send(choice).unwrap();
}

#[tokio::test]
async fn off_leaves_only_the_admins_list() {
    let (rig, site) = under(NetworkPolicy::Off).await;
    let mut meter = command(&rig, "one", &["localhost"]);
    assert!(!reaches(&rig, &site).await && !reaches(&rig, &site).await);
    assert_eq!(site.connections(), 0);
    assert_eq!(
        notices(&mut meter),
        ["Network: commands are not allowed to reach localhost\n\
          hint: the admin can list it among the allowed hosts"]
    );
    tunnel(&rig.serving, &site.at("127.0.0.1")).await.unwrap();
}

#[tokio::test]
async fn neither_open_nor_the_user_opens_the_servers_own_ports() {
    let own = Site::start().await;
    for policy in [NetworkPolicy::Open, NetworkPolicy::Ask] {
        let (rig, site) = under(policy).await;
        let mut meter = command(&rig, "one", &["localhost", "127.0.0.1"]);
        assert!(reaches(&rig, &site).await);
        for host in ["localhost", "127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]"] {
            let refusal = tunnel(&rig.serving, &own.at(host)).await.unwrap_err();
            assert!(refusal.starts_with("HTTP/1.1 403"), "{refusal}");
        }
        assert!(notices(&mut meter).iter().all(|text| text.contains("the server itself")));
    }
    assert_eq!(own.connections(), 0);
}

#[tokio::test]
async fn connections_in_parallel_share_one_question_and_the_project_keeps_the_answer() {
    let (rig, site) = under(NetworkPolicy::Ask).await;
    for (project, choice) in [("one", true), ("two", false)] {
        let mut meter = command(&rig, project, &[]);
        let connecting = join_all((0..8).map(|_| reaches(&rig, &site)));
        assert_eq!(tokio::join!(connecting, respond(&mut meter, Some(choice))).0, [choice; 8]);
        assert_eq!(notices(&mut meter).len(), usize::from(!choice));
        meter.finish().await;
        assert_eq!(reaches(&rig, &site).await, choice, "between turns");
        let _meter = command(&rig, project, &[]);
        assert_eq!(reaches(&rig, &site).await, choice, "in the next turn");
    }
    let _meter = command(&rig, "two", &["LocalHost"]);
    assert!(reaches(&rig, &site).await, "the flag overrides an earlier no");
}

#[tokio::test]
async fn a_withdrawn_yes_stops_counting_in_the_turn_that_got_it() {
    let (rig, site) = under(NetworkPolicy::Ask).await;
    let mut meter = command(&rig, "one", &[]);
    assert!(tokio::join!(reaches(&rig, &site), respond(&mut meter, Some(true))).0);
    let project = "one".parse().unwrap();
    rig.store.change_project(&rig.user, &project, |settings| settings.hosts.clear()).await.unwrap();
    assert!(!reaches(&rig, &site).await);

    let mut meter = command(&rig, "one", &[]);
    assert!(tokio::join!(reaches(&rig, &site), respond(&mut meter, Some(true))).0);
}

#[tokio::test]
async fn no_answer_is_a_no_for_this_turn_only() {
    let (rig, site) = under(NetworkPolicy::Ask).await;
    let mut meter = command(&rig, "one", &[]);
    assert!(!tokio::join!(reaches(&rig, &site), respond(&mut meter, None)).0);
    assert!(!reaches(&rig, &site).await);
    assert!(notices(&mut meter)[0].ends_with("--allow-host localhost"));

    let mut meter = command(&rig, "one", &[]);
    let ending = async {
        let question = within("a question", meter.next()).await;
        meter.finish().await;
        question
    };
    assert!(!tokio::join!(reaches(&rig, &site), ending).0);
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn a_tunnel_outlives_its_turn_but_not_the_sandbox() {
    let (rig, site) = under(NetworkPolicy::Ask).await;
    let mut meter = command(&rig, "one", &["localhost", "not a host"]);
    let mut stream = tunnel(&rig.serving, &site.at("localhost")).await.unwrap();
    meter.finish().await;
    assert!(notices(&mut meter)[0].contains("\"not a host\" is not a host"));
    assert!(!reaches(&rig, &site).await, "the flag holds for its turn only");
    stream.write_all(b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), b'H');
    drop(rig);
    within("the tunnel to close", stream.read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test]
async fn plain_http_goes_to_the_site_that_was_checked() {
    let (rig, site) = under(NetworkPolicy::Open).await;
    let variables = rig.gate.proxy_variables(rig.serving.address());
    let (_, proxy) = variables.iter().find(|(name, _)| name == "http_proxy").unwrap();
    let proxy = reqwest::Proxy::all(proxy).unwrap().basic_auth("a", "b");
    let client = reqwest::Client::builder().proxy(proxy).build().unwrap();
    let request = client.put(format!("http://{}/a?b", site.at("localhost"))).body("content");
    let (status, seen) = answer(request.header("host", "other.test").bearer_auth("own")).await;
    assert!(status == 200 && seen.starts_with("/a?b ") && seen.ends_with(" content"), "{seen}");
    assert!(seen.contains(&site.at("localhost")) && seen.contains("Bearer own"), "{seen}");
    assert!(!seen.contains("other.test") && !seen.contains("proxy"), "{seen}");
    assert!(rig.metrics().contains(r#"connections_total{outcome="allowed"} 1"#));
}

#[tokio::test]
async fn a_restricted_gate_reaches_its_hosts_and_nothing_else() {
    let ((mut rig, admins), site) = (under(NetworkPolicy::Open).await, Site::start().await);
    rig.gate = rig.broker.open_restricted_gate(vec![site.at("localhost").parse().unwrap()]);
    rig.serving = serve(&rig.gate);
    assert!(reaches(&rig, &site).await);
    assert!(!reaches(&rig, &admins).await);
    assert!(tunnel(&rig.serving, &admins.at("127.0.0.1")).await.is_err());
    let call = rig.post("/openai/v1/responses", &request(Wire::Responses, true, "hi").1);
    assert_eq!(answer(call).await.0, 403);
}
