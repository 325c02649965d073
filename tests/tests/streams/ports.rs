//! Each scenario has a network of its own, in which it can choose its ports.

use remote_llm_tests::{World, eventually, in_own_namespaces, processes_with, within};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{open_shell, run, turn_off, until_file_is, uses};

/// Sends back all that it gets, and then its length.
const ECHO: &str = r#"
import socketserver, sys
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        total = 0
        while piece := self.request.recv(65536):
            self.request.sendall(piece)
            total += len(piece)
        self.request.sendall(b" %d" % total)
socketserver.TCPServer.request_queue_size = 512
server = socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Echo)
server.serve_forever()
"#;

#[tokio::test]
async fn a_port_opens_when_it_is_named_or_remembered_until_the_token_is_revoked() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let world = World::start().await;
    let project = &world.project;
    project.write("echo.py", ECHO);
    project.run(&["ports", "forward", "4100"]).await.success();
    let mut shell = open_shell(&world, &[]).await;
    run(&mut shell, "python3 echo.py 4000 & python3 echo.py 4100 &", "remote-llm forward 4000")
        .await;
    shell.shows("port 4100 of the sandbox is at http://localhost:4100/").await;
    assert!(TcpStream::connect("127.0.0.1:4000").await.is_err(), "an offer opens nothing");
    assert_eq!(exchange(4100, b"hi").await, b"hi 2");

    let _taken = TcpListener::bind("0.0.0.0:4000").await.unwrap();
    let forward = project.spawn(&["forward", "4000", "4200:4300"]);
    forward.wait_for("is at http://localhost:4001/ (4000 is not free here)").await;
    forward.wait_for("port 4200 of the sandbox is at http://localhost:4300/").await;
    assert!(TcpStream::connect("127.0.0.2:4001").await.is_err(), "it listens on one address");
    let long: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();
    assert!(exchange(4001, &long).await == [&long[..], b" 3000000"].concat());
    let many = (0..250).map(|_| exchange(4001, b"x"));
    assert!(futures_util::future::join_all(many).await.iter().all(|answer| answer == b"x 1"));
    is_cut(TcpStream::connect("127.0.0.1:4300").await.unwrap()).await;
    forward.wait_for("cannot connect to port 4200 in the sandbox").await;

    let open = connected(4001).await;
    world.relay.cut();
    is_cut(open).await;
    shell.shows("connected again").await;
    let open = connected(4001).await;

    let marker = format!("600.{}", std::process::id());
    run(&mut shell, &format!("setsid sleep {marker} & echo sle''eping"), "sleeping").await;
    eventually("the sleeper", async || processes_with(&format!("sleep {marker}")).pop()).await;
    let path = format!("/admin/v1/users/{}/tokens", world.user);
    let (_, tokens) = world.server.admin_call("GET", &path, Value::Null).await;
    let path = format!("{path}/{}", tokens["items"][0]["id"].as_str().unwrap());
    assert!(world.server.admin_call("DELETE", &path, Value::Null).await.0 < 300);
    is_cut(open).await;
    assert!(forward.finish().await.exits(1).stderr.contains("does not accept your token"));
    assert_eq!(shell.exit_status().await, 125);
    eventually("the sandbox to end", async || processes_with(&marker).is_empty().then_some(()))
        .await;
}

#[tokio::test]
async fn the_sandbox_reaches_only_exposed_ports_and_the_admin_has_a_switch_for_each_way() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let world = World::start().await;
    let project = &world.project;
    for port in [5001, 5002] {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let _ = socket.write_all(format!("hello from {port}\n").as_bytes()).await;
            }
        });
    }
    let both = "for port in 5001 5002; do cat </dev/tcp/localhost/$port; done 2>/dev/null; true";
    let reached = async |options: &[&str]| {
        project.run(&[options, &["exec", "bash", "-c", both]].concat()).await.success()
    };
    assert_eq!(reached(&["--expose", "5001"]).await.stdout, "hello from 5001\n");
    assert_eq!(reached(&[]).await.stdout, "");
    project.run(&["ports", "expose", "5002"]).await.success();
    assert_eq!(
        reached(&["--mode", "read-only"]).await.stdout,
        "hello from 5002\n",
        "in a new sandbox"
    );
    assert!(project.run(&["ports"]).await.stdout.contains("5002  exposed"));

    turn_off(&world, &["portsIn"]).await;
    let refused = reached(&[]).await;
    assert!(refused.stdout.is_empty() && refused.stderr.contains("exposed ports are turned off"));
    project.run(&["ports", "forget", "5002"]).await.success();

    // A forwarded port alone keeps edits going.
    let forward = project.spawn(&["forward", "4000"]);
    forward.wait_for("http://localhost:4000/").await;
    project.write("notes.txt", "saved\n");
    until_file_is(world.copy().join("notes.txt"), "saved\n").await;
    let mut shell = open_shell(&world, &[]).await;
    turn_off(&world, &["portsOut"]).await;
    assert!(project.run(&["forward", "4000"]).await.exits(1).stderr.contains("turned off"));
    run(&mut shell, "echo st''ill here", "still here").await;
    turn_off(&world, &["shell"]).await;
    assert_eq!(shell.exit_status().await, 125);
    assert!(
        project
            .run(&["exec", "-t", "true"])
            .await
            .exits(125)
            .stderr
            .contains("shells are turned off")
    );

    let expected = [
        "shells: refused",
        "forwarded ports: 4000 of refused",
        "shells: allowed",
        "forwarded ports: 4000 of allowed",
        "exposed ports: 5002 of refused",
        "exposed ports: 5002 of allowed",
        "exposed ports: 5001 of allowed",
    ];
    assert_eq!(uses(&world).await, expected);
}

/// Ends its own direction, and reads the other to its end.
async fn exchange(port: u16, bytes: &[u8]) -> Vec<u8> {
    let (mut reader, mut writer) =
        TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
    let mut answer = Vec::new();
    let write = async { writer.write_all(bytes).await.and(writer.shutdown().await) };
    within("an answer", async { tokio::try_join!(write, reader.read_to_end(&mut answer)) })
        .await
        .unwrap();
    answer
}

async fn connected(port: u16) -> TcpStream {
    eventually("a connection that is answered", async || {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
        socket.write_all(b"?").await.ok()?;
        socket.read_u8().await.ok().map(|_| socket)
    })
    .await
}

async fn is_cut(mut socket: TcpStream) {
    let error = within("a connection to be cut", socket.read_u8()).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
}
