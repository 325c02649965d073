//! The tools that turn to the user: questions, and a plan to approve.

use remote_llm_protocol::{Failure, acp};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ToolResult, Toolbox, cancelled, conclude};

const MAX_QUESTIONS: usize = 4;
const MAX_OPTIONS: usize = 10;

#[derive(Deserialize)]
pub struct QuestionsCall {
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    multiple: bool,
}

#[derive(Deserialize)]
pub struct ProposalCall {
    plan: String,
}

impl Toolbox<'_> {
    pub(super) async fn ask_user(&self, call: &QuestionsCall) -> Value {
        let shown = self.turn.show_call("Question", |call| call).await;
        let asking = async {
            let answer = self.turn.ask_form(call.message()?, call.schema()).await;
            Ok(ToolResult::saying(call.told(answer.ok_or_else(cancelled)?)))
        };
        let result = asking.await;
        conclude(shown, result).await
    }

    /// The turn ends after this. An approval changes the mode, which takes a new start.
    pub(super) async fn present_plan(&self, call: &ProposalCall) -> Value {
        let shown = self.turn.show_call("Plan", |call| call.kind(acp::ToolKind::SwitchMode)).await;
        let is_approved = shown.ask(vec![call.plan.clone().into()]).await;
        shown.finish(true, Default::default()).await;
        match is_approved {
            true => "The developer approved the plan.",
            false => "The plan was presented. Carry it out only if a later message says to.",
        }
        .into()
    }
}

impl QuestionsCall {
    fn message(&self) -> Result<&str, Failure> {
        let fits =
            |it: &Question| !it.question.trim().is_empty() && it.options.len() <= MAX_OPTIONS;
        match &self.questions[..] {
            all if !(1..=MAX_QUESTIONS).contains(&all.len()) || !all.iter().all(fits) => {
                let limits = format!(
                    "1 to {MAX_QUESTIONS} questions, with up to {MAX_OPTIONS} options each"
                );
                Err(Failure::invalid(format!("ask {limits}")))
            }
            [only] => Ok(&only.question),
            _ => Ok("Please answer these questions."),
        }
    }

    fn schema(&self) -> Value {
        let mut fields = Map::new();
        for (index, Question { question, options, multiple }) in self.questions.iter().enumerate() {
            let choices: Vec<_> =
                options.iter().map(|it| json!({"const": it, "title": it})).collect();
            let field = match (options.is_empty(), multiple) {
                (true, _) => json!({"type": "string", "title": question}),
                (false, false) => json!({"type": "string", "title": question, "oneOf": choices}),
                (false, true) => {
                    json!({"type": "array", "title": question, "items": {"anyOf": choices}})
                }
            };
            let [choice, custom] = keys(index);
            fields.insert(choice, field);
            if !options.is_empty() {
                fields.insert(custom, json!({"type": "string", "title": "Other"}));
            }
        }
        json!({ "type": "object", "properties": fields })
    }

    /// For the model. Only what the user entered is given as theirs.
    fn told(&self, answer: Result<Value, Failure>) -> String {
        let answer = match answer {
            Ok(answer) if answer["action"] == "accept" => answer,
            Ok(_) => return "The questions were closed without an answer.".into(),
            Err(failure) => {
                return format!(
                    "There is no answer: {}. Go on with the likeliest reading and say which you \
                     took, or end with your question.",
                    failure.message.trim_end_matches('.')
                );
            }
        };
        let lines = self.questions.iter().enumerate().map(|(index, it)| {
            let values = keys(index).map(|key| &answer["content"][key]).into_iter();
            let values =
                values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            let texts: Vec<_> =
                values.filter_map(Value::as_str).filter(|it| !it.trim().is_empty()).collect();
            match texts.is_empty() {
                true => format!("{}\nLeft unanswered.", it.question),
                false => format!("{}\nAnswer: {}", it.question, texts.join("; ")),
            }
        });
        lines.collect::<Vec<_>>().join("\n\n")
    }
}

fn keys(index: usize) -> [String; 2] {
    [format!("question_{index}"), format!("question_{index}_custom")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_is_acps_and_only_what_was_entered_is_an_answer() {
        let questions = json!({"questions": [
            {"question": "Which?", "options": ["a", "b"], "multiple": true},
            {"question": "Size?", "options": ["small"]},
            {"question": "Why?"},
        ]});
        let call = QuestionsCall::deserialize(questions).unwrap();
        assert_eq!(acp::ElicitationSchema::deserialize(call.schema()).unwrap().properties.len(), 5);

        let content = json!({"question_0": ["a"], "question_0_custom": "c", "question_2": " "});
        let told = call.told(Ok(json!({"action": "accept", "content": content})));
        assert_eq!(
            told,
            "Which?\nAnswer: a; c\n\nSize?\nLeft unanswered.\n\nWhy?\nLeft unanswered."
        );
        let declined = call.told(Ok(json!({"action": "decline", "content": content})));
        assert_eq!(declined, "The questions were closed without an answer.");
    }
}
