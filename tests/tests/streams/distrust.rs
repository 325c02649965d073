//! A gateway of the test's own, which says whatever it likes on a link.

use std::future::{pending, ready};

use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::get;
use futures_util::{SinkExt, StreamExt};
use remote_llm_link::{Arrivals, Link, Message, Program, ProgramId, Side};
use remote_llm_protocol::{TurnId, VERSION, VERSION_HEADER};
use remote_llm_tests::{Project, in_own_namespaces, within};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

const GATEWAY: u16 = 8080;
const EXPOSED: u16 = 5001;
const PRIVATE: u16 = 5002;
/// The user has exposed it to another gateway.
const ANOTHERS: u16 = 5003;

#[tokio::test]
async fn a_gateway_opens_no_port_and_reaches_none_that_the_user_did_not_allow() {
    // Here every listener is the test's or the client's.
    if !in_own_namespaces(&[]).await {
        return;
    }
    let mut links = serve().await;
    let listen = async |port| TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let (exposed, private, anothers) =
        (listen(EXPOSED).await, listen(PRIVATE).await, listen(ANOTHERS).await);
    let mut project = Project::offline();
    project.set_variable("GATEWAY_TOKEN", "made-up");
    project.set_variable("GATEWAY_URL", "http://127.0.0.1:8081");
    project.run(&["ports", "expose", &ANOTHERS.to_string()]).await.success();
    project.run(&["ports", "forward", "6000"]).await.success();
    project.set_variable("GATEWAY_URL", format!("http://127.0.0.1:{GATEWAY}"));
    let client = project.spawn(&["--expose", &EXPOSED.to_string(), "shell"]);

    let mut reached = 0;
    // The shell has one link, and its ports another.
    for _ in 0..2 {
        let (link, mut arrivals) = within("a link", links.recv()).await.unwrap();
        let words = ["touch", "ran"].map(str::to_owned).into();
        let program = Box::new(Program { words, ..Program::default() });
        for demand in [
            Message::Connect(PRIVATE),
            Message::Connect(ANOTHERS),
            Message::Connect(0),
            Message::Forward(6000),
            Message::Expose(PRIVATE),
            Message::Listening(vec![6000]),
            Message::Run(ProgramId(TurnId::random()), program),
            Message::Data("GET / HTTP/1.0\r\n\r\n".into()),
        ] {
            let mut channel = link.open(demand.clone()).await.unwrap();
            let _ = channel.send(Message::Connect(EXPOSED)).await;
            assert_eq!(within("a refusal", channel.next()).await, None, "{demand:?}");
        }
        let mut allowed = link.open(Message::Connect(EXPOSED)).await.unwrap();
        let is_reached = async {
            tokio::select! {
                _ = exposed.accept() => true,
                None = allowed.next() => false,
            }
        };
        reached += usize::from(within("an answer", is_reached).await);
        tokio::spawn(async move {
            let mut open = Vec::new();
            while let Some(mut channel) = arrivals.next().await {
                let lies = match channel.next().await {
                    Some(Message::WatchPorts) => vec![Message::Listening((6000..7000).collect())],
                    _ => vec![Message::Connect(PRIVATE), Message::Forward(6000), Message::Ready],
                };
                for lie in lies {
                    let _ = channel.send(lie).await;
                }
                open.push(channel);
            }
        });
    }
    client.wait_for("port 6031 listens").await;

    assert_eq!(reached, 1);
    assert_eq!(listening_ports(), [EXPOSED, PRIVATE, ANOTHERS, GATEWAY]);
    for listener in [private, anothers] {
        assert!(listener.into_std().unwrap().accept().is_err(), "the gateway has reached a port");
    }
    assert!(!client.stderr().contains("6032") && !project.exists("ran"));
    assert!(project.run(&["ports"]).await.success().stdout.is_empty());
}

/// Gives each link that a client opens. A chat's socket is never answered.
async fn serve() -> mpsc::UnboundedReceiver<(Link, Arrivals)> {
    let (sender, links) = mpsc::unbounded_channel();
    let accept = move |upgrade: WebSocketUpgrade| {
        let mut response = upgrade.on_upgrade(async move |socket| drop(sender.send(link(socket))));
        response.headers_mut().insert(VERSION_HEADER, VERSION.into());
        ready(response)
    };
    let router =
        axum::Router::new().route("/ws/{id}/link", get(accept)).fallback(pending::<Response>);
    let listener = TcpListener::bind(("127.0.0.1", GATEWAY)).await.unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    links
}

fn link(socket: WebSocket) -> (Link, Arrivals) {
    let (outgoing, incoming) = socket.split();
    let outgoing = outgoing.with(|bytes| ready(Ok::<_, axum::Error>(ws::Message::Binary(bytes))));
    Link::over(
        Side::Gateway,
        outgoing,
        incoming.filter_map(|it| ready(it.ok().map(ws::Message::into_data))),
    )
}

fn listening_ports() -> Vec<u16> {
    let tables = ["tcp", "tcp6"]
        .map(|it| std::fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default());
    let port = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        u16::from_str_radix(fields[1].split_once(':')?.1, 16).ok().filter(|_| fields[3] == "0A")
    };
    let mut ports = Vec::from_iter(tables.iter().flat_map(|table| table.lines()).filter_map(port));
    ports.sort_unstable();
    ports
}
