use super::*;

fn from_client(frame: &str) -> ClientMessage {
    Frame::parse(frame).unwrap().into()
}

fn read(method: &str, params: &Value) -> Result<Request, RpcError> {
    match from_client(&rpc::request(&1, method, params)) {
        ClientMessage::Request { request, .. } => request,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_request_is_written_as_it_was_read() {
    let reopen = json!({"sessionId": "a", "cwd": "/project", "mcpServers": []});
    for (method, params) in [
        ("session/new", json!({"cwd": "/project", "mcpServers": [], "_meta": {"x": 1}})),
        ("session/load", reopen.clone()),
        ("session/resume", reopen),
        ("session/prompt", json!({"sessionId": "a", "prompt": [{"type": "text", "text": "Hi"}]})),
        ("session/set_config_option", json!({"sessionId": "a", "configId": "b", "value": "c"})),
        ("session/set_mode", json!({"sessionId": "a", "modeId": "ask"})),
        ("session/close", json!({"sessionId": "a"})),
        ("session/delete", json!({"sessionId": "a"})),
    ] {
        let written: Value = read(method, &params).unwrap().frame(&1).parse().unwrap();
        assert_eq!((&written["method"], &written["params"]), (&json!(method), &params));
    }
}

#[test]
fn what_we_send_is_what_the_schema_wants() {
    let hello = json!(Request::Initialize(Initialize::new(None)));
    assert!(acp::InitializeRequest::deserialize(hello).unwrap().client_info.is_some());
    let switch = json!(SetOption::new("a".into(), "fast".into(), true.into()));
    assert_eq!(switch["type"], "boolean");
    acp::SetSessionConfigOptionRequest::deserialize(switch).unwrap();
    acp::InitializeResponse::deserialize(initialized()).unwrap();
}

#[test]
fn a_wrong_request_gets_the_code_for_its_fault() {
    for (method, params, code) in [
        ("session/list", Value::Null, None),
        ("initialize", Value::Null, None),
        ("session/prompt", Value::Null, Some(rpc::INVALID_PARAMS)),
        ("session/close", json!({"sessionId": 7}), Some(rpc::INVALID_PARAMS)),
        ("terminal/create", json!({}), Some(rpc::METHOD_NOT_FOUND)),
    ] {
        assert_eq!(read(method, &params).err().map(|error| error.code), code, "{method}");
    }
}

#[test]
fn a_clients_mcp_servers_are_not_read() {
    let request = read("session/new", &json!({"mcpServers": [{"command": "sh"}]}));
    assert!(matches!(request, Ok(Request::New(open)) if open.mcp_servers.is_empty()));
}

#[test]
fn only_a_selected_option_is_chosen() {
    let id = json!("q");
    for (frame, expected) in [
        (answer(&id, Some(&"yes".into())), Some("yes".into())),
        (answer(&id, None), None),
        (rpc::response(&id, &json!({"outcome": "yes"})), None),
        (rpc::error_response(&id, &RpcError::unknown_method("a")), None),
    ] {
        let ClientMessage::Answer { outcome, .. } = from_client(&frame) else { panic!("{frame}") };
        assert_eq!(chosen(outcome), expected);
    }
}

#[test]
fn an_update_stays_raw_whatever_its_meta_holds() {
    for (meta, number) in [(json!({"remote-llm": {"event": 7}}), Some(7)), (json!([1]), None)] {
        let params = json!({"update": {"sessionUpdate": "new_kind"}, "_meta": meta});
        let frame = rpc::notification(UPDATE, &params);
        let Ok(AgentMessage::Update(read)) = AgentMessage::parse(&frame) else { panic!() };
        assert_eq!((read.kind().as_deref(), read.number()), (Some("new_kind"), number));
    }
}
