//! What the chat asks before the sandbox and this machine are joined.

use std::io::Read;

use remote_llm_tests::terminal::Terminal;

use super::start;

#[tokio::test]
async fn a_new_port_opens_with_one_key_and_the_draft_stays() {
    let (_server, project) = start().await;
    let listen = "import socket\nports = [socket.create_server(('127.0.0.1', it)) for it in (18431, 18432)]\n\
        while True: ports[1].accept()[0].sendall(b'served')";
    project.write("listen.py", listen);
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.enter("detach python3 listen.py");
    terminal
        .shows(
            "Port 18431 listens in the sandbox · Ctrl-T opens it here · Ctrl-N ignores it · 1 more",
        )
        .await;
    terminal.press("a draft\x0e\x14");
    terminal.shows("port 18432 of the sandbox is at http://localhost:").await;
    terminal.shows("› a draft\n").await;
    let text = terminal.text();
    assert!(!text.contains("18431"), "{text}");
    let port = text.split("http://localhost:").nth(1).unwrap().split('/').next().unwrap();
    let (address, mut served) = (format!("127.0.0.1:{port}"), String::new());
    std::net::TcpStream::connect(address).unwrap().read_to_string(&mut served).unwrap();
    assert_eq!(served, "served");
}
