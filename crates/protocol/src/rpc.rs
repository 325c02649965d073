//! JSON-RPC 2.0 frames. Parameters stay raw, so that a relay passes on what it does not know.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Failure, FailureKind, density};

/// An id is kept for as long as its request is open.
const MAX_ID_BYTES: usize = 1024;

/// One message, borrowed from its text.
#[derive(Debug)]
pub enum Frame<'a> {
    Request { id: Value, method: Cow<'a, str>, params: &'a RawValue },
    Notification { method: Cow<'a, str>, params: &'a RawValue },
    Response { id: Value, result: Result<&'a RawValue, RpcError> },
}

impl<'a> Frame<'a> {
    /// Costs little more than the text, whatever that holds.
    pub fn parse(text: &'a str) -> Result<Self, RpcError> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            #[serde(borrow)]
            method: Option<Method<'a>>,
            #[serde(borrow)]
            params: Option<&'a RawValue>,
            #[serde(borrow)]
            result: Option<&'a RawValue>,
            error: Option<RpcError>,
        }
        #[derive(Deserialize)]
        struct Method<'a>(#[serde(borrow)] Cow<'a, str>);

        let malformed =
            |error| RpcError::new(PARSE_ERROR, format!("not a JSON-RPC frame: {error}"));
        let envelope: Envelope = serde_json::from_str(text).map_err(malformed)?;
        let id = envelope.id.map(RawValue::get);
        if id.is_some_and(|id| id.len() > MAX_ID_BYTES) {
            return Err(RpcError::new(INVALID_REQUEST, "the frame's id is longer than 1 KiB"));
        }
        let id: Option<Value> = id.map(serde_json::from_str).transpose().map_err(malformed)?;
        let params = envelope.params.unwrap_or(RawValue::NULL);
        match (id, envelope.method) {
            (Some(id), Some(Method(method))) => Ok(Self::Request { id, method, params }),
            (None, Some(Method(method))) => Ok(Self::Notification { method, params }),
            (id, None) if id.is_some() || envelope.error.is_some() => Ok(Self::Response {
                id: id.unwrap_or_default(),
                result: envelope.error.map_or(Ok(envelope.result.unwrap_or(RawValue::NULL)), Err),
            }),
            _ => Err(RpcError::new(INVALID_REQUEST, "the frame has neither a method nor an id")),
        }
    }
}

/// The `error` of a response.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "unless_dense")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn unknown_method(method: &str) -> Self {
        let method: String = method.chars().take(80).collect();
        Self::new(METHOD_NOT_FOUND, format!("method not found: {method}"))
    }
}

impl From<Failure> for RpcError {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind {
            FailureKind::Invalid => INVALID_PARAMS,
            FailureKind::NotFound => RESOURCE_NOT_FOUND,
            _ => INTERNAL_ERROR,
        };
        let data = serde_json::json!({ "failure": failure });
        Self { code, message: failure.to_string(), data: Some(Box::new(data)) }
    }
}

impl From<RpcError> for Failure {
    /// Takes our own failure from `data`, or else the most telling words that a stock agent gave.
    fn from(error: RpcError) -> Self {
        let data = error.data.map(|data| *data).unwrap_or_default();
        if let Ok(failure) = Failure::deserialize(&data["failure"]) {
            return failure;
        }
        let detail =
            [&data["message"], &data["details"], &data].into_iter().find_map(Value::as_str);
        Failure::other(match detail {
            Some(detail) if !error.message.contains(detail) => {
                format!("{}: {detail}", error.message)
            }
            _ => error.message,
        })
    }
}

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const RESOURCE_NOT_FOUND: i64 = -32002;

pub fn request(id: &impl Serialize, method: &str, params: &impl Serialize) -> String {
    let (id, method, params) = (json(id), json(method), json(params));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{params}}}"#)
}

pub fn notification(method: &str, params: &impl Serialize) -> String {
    let (method, params) = (json(method), json(params));
    format!(r#"{{"jsonrpc":"2.0","method":{method},"params":{params}}}"#)
}

pub fn response(id: &Value, result: &impl Serialize) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#, json(result))
}

pub fn error_response(id: &Value, error: &RpcError) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, json(error))
}

/// Reads the parameters or the result of a frame.
pub fn decode<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Failure> {
    serde_json::from_str(raw.get())
        .map_err(|error| Failure::invalid(format!("a frame has the wrong shape: {error}")))
}

fn unless_dense<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<Value>>, D::Error> {
    let raw = Option::<Box<RawValue>>::deserialize(input)?;
    Ok(raw.filter(|raw| density::check(raw.get()).is_ok()).and_then(|raw| decode(&raw).ok()))
}

fn json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("wire types have string keys")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn frames_are_told_apart_by_id_and_method() {
        let text = request(&7, "a/b", &json!({"x": 1}));
        assert!(matches!(Frame::parse(&text), Ok(Frame::Request { id, method, params })
            if id == 7 && method == "a/b" && params.get() == r#"{"x":1}"#));
        assert!(
            matches!(Frame::parse(r#"{"method":"a\/b"}"#), Ok(Frame::Notification { method, .. })
            if method == "a/b")
        );
        assert!(matches!(
            Frame::parse(r#"{"id":"p","result":null}"#),
            Ok(Frame::Response { result: Ok(_), .. })
        ));
        assert_eq!(Frame::parse("{}").unwrap_err().code, INVALID_REQUEST);
        assert_eq!(Frame::parse("42").unwrap_err().code, PARSE_ERROR);
    }

    #[test]
    fn neither_an_id_nor_an_errors_data_can_be_a_large_tree() {
        let tree = vec![0; 100_000];
        assert_eq!(Frame::parse(&request(&tree, "a", &())).unwrap_err().code, INVALID_REQUEST);
        let text = json!({"id": 1, "error": {"code": 1, "message": "no", "data": tree}});
        assert!(matches!(Frame::parse(&text.to_string()),
            Ok(Frame::Response { result: Err(error), .. }) if error.data.is_none()));
    }

    #[test]
    fn a_failure_survives_the_wire() {
        let failure = Failure::new(FailureKind::LimitSpent, "spent").hint("wait");
        let text = error_response(&json!(1), &failure.clone().into());
        let Ok(Frame::Response { result: Err(error), .. }) = Frame::parse(&text) else {
            panic!("{text}")
        };
        assert_eq!(error.message, "spent\nhint: wait");
        assert_eq!(Failure::from(error), failure);
    }

    #[test]
    fn a_stock_error_keeps_the_words_in_its_data() {
        let data = Some(Box::new(json!({"message": "no credit"})));
        let error = RpcError { code: INTERNAL_ERROR, message: "Internal error".into(), data };
        assert_eq!(Failure::from(error).message, "Internal error: no credit");
    }
}
