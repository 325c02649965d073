use super::claude::denied_by;
use super::*;

const ALL: [Dialect; 3] = [Dialect::Claude, Dialect::Codex, Dialect::Grok];

fn heard(translator: &mut dyn Translator, frame: Value) -> Vec<Value> {
    let mut frames = Frames::default();
    translator.agent_said(frame, &mut frames);
    frames.to_gateway
}

fn told(translator: &mut dyn Translator, frame: Value) -> Value {
    let mut frames = Frames::default();
    translator.gateway_said(frame, &mut frames);
    frames.to_agent.remove(0)
}

fn update(update: Value) -> Value {
    json!({"method": "session/update", "params": {"sessionId": "chat", "update": update}})
}

#[test]
fn a_terminals_output_comes_in_pieces_and_then_whole() {
    let mut codex = Dialect::Codex.translator(Mode::Auto, false);
    let mut step = |call| heard(&mut *codex, update(call)).remove(0)["params"]["update"].take();
    let terminal = json!([{"type": "terminal", "terminalId": "1"}]);
    let begun =
        step(json!({"toolCallId": "1", "content": terminal, "_meta": {"terminal_info": {}}}));
    assert_eq!(begun["content"], json!([]));
    for data in ["a", "b"] {
        let piece =
            step(json!({"toolCallId": "1", "_meta": {"terminal_output_delta": {"data": data}}}));
        assert_eq!(piece["_meta"], json!({"remote-llm": {"output": data}}));
    }
    let ended = step(json!({"toolCallId": "1", "status": "completed"}));
    assert_eq!(ended["content"][0]["content"]["text"], "ab");
}

#[test]
fn of_groks_growing_output_only_what_is_new_passes() {
    let mut grok = Dialect::Grok.translator(Mode::Auto, false);
    // The last is past Grok's own limit, and has lost its start.
    for (all, total, new) in [("", 0, ""), ("é\n", 3, "é\n"), ("é\nb", 4, "b"), ("bcd", 6, "cd")]
    {
        let call = json!({
            "toolCallId": "1", "status": "in_progress", "content": frames::text_content(all),
            "rawOutput": {"type": "Bash", "total_bytes": total},
        });
        let expected = json!({"toolCallId": "1", "status": "in_progress", "_meta": {"remote-llm": {"output": new}}});
        assert_eq!(heard(&mut *grok, update(call))[0]["params"]["update"], expected);
    }
}

#[test]
fn a_typed_answer_and_several_choices_reach_grok() {
    let mut grok = Dialect::Grok.translator(Mode::Auto, false);
    let questions = ["Which?", "Where?", "Why?"].map(|it| json!({"question": it, "options": []}));
    let asking =
        json!({"id": 7, "method": "_x.ai/ask_user_question", "params": {"questions": questions}});
    heard(&mut *grok, asking);
    let content = json!({"question_0": ["A", "B"], "question_1_custom": "Here"});

    let answer =
        told(&mut *grok, json!({"id": 7, "result": {"action": "accept", "content": content}}));

    assert_eq!(answer["result"]["answers"], json!({"Which?": ["A", "B"], "Where?": ["Other"]}));
    assert_eq!(answer["result"]["annotations"], json!({"Where?": {"notes": "Here"}}));
}

#[test]
fn claudes_plan_can_be_approved_only_into_the_mode_in_force() {
    for (mode, option) in [(Mode::Ask, "exit-plan-default"), (Mode::Auto, "exit-plan-bypass")] {
        let params = json!({"toolCall": {"name": "ExitPlanMode", "rawInput": {"plan": "Do it."}}});
        let asking = json!({"id": 1, "method": "session/request_permission", "params": params});
        let plan = heard(&mut *Dialect::Claude.translator(mode, false), asking).remove(0);
        let options = plan["params"]["options"].as_array().unwrap();
        assert_eq!(Vec::from_iter(options.iter().map(|it| &it["optionId"])), [option, "reject"]);
    }
}

#[test]
fn no_shape_of_a_frame_makes_a_translator_panic() {
    let methods = "session/update session/request_permission elicitation/create _claude/sdkMessage \
        _x.ai/queue/changed _x.ai/task_completed _x.ai/exit_plan_mode _x.ai/ask_user_question";
    let odd = [json!(null), json!(1), json!("a"), json!([[]]), json!({})];
    for (dialect, method) in
        ALL.into_iter().flat_map(|it| methods.split(' ').map(move |name| (it, name)))
    {
        let mut translator = dialect.translator(Mode::Auto, true);
        for value in &odd {
            let fields = ["update", "toolCall", "message", "questions", "requestedSchema"];
            let nested = Value::from_iter(fields.map(|name| (name, value.clone())));
            for params in [value, &nested] {
                heard(&mut *translator, json!({"id": 1, "method": method, "params": params}));
                assert_eq!(told(&mut *translator, json!({"id": 1, "result": params}))["id"], 1);
            }
        }
    }
}

#[test]
fn a_projects_denials_are_read_however_the_file_was_saved() {
    let clean = r#"{"permissions": {"deny": ["Read(./a)"]}}"#;
    for text in [clean.to_owned(), format!("\u{feff}\r\n{clean}\r\n")] {
        assert_eq!(denied_by(&text).unwrap(), ["Read(./a)"]);
    }
    assert_eq!(denied_by("\n").unwrap(), [""; 0]);
    assert!(denied_by("{").is_err());
}
