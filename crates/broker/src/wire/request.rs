//! Checks a request against its format's rules, and writes the one that the provider gets.

use remote_llm_protocol::Failure;
use serde_json::json;

use super::json::{Member, Object, same_name};
use super::rules::{STORED, ToolExecutor, lists};
use super::tools::ToolFilter;
use super::{CallKind, PassThrough, Removal, RemovalKind, RequestOutline, Route, Wire};

const MAX_DEPTH: usize = 8;
const COMPARED: &str = "comparison_response_id";
const NOT_ALLOWED: &str = "the admin has not allowed provider tools, such as web search";

/// A request that may pass.
pub(crate) struct Inference<'a> {
    /// As the caller asked for it.
    pub model: String,
    pub output_limit: Option<u64>,
    pub outline: RequestOutline,
    pub streamed: bool,
    wire: Wire,
    action: CallKind,
    length: usize,
    body: Object<'a>,
}

/// What the server decides about a request.
pub(crate) struct RenderOptions<'a> {
    pub model: &'a str,
    pub provider_tools: bool,
    pub passes: &'a PassThrough,
    /// For Claude on Vertex, which takes the API's version in the body and the model in the path.
    pub vertex_version: Option<&'a str>,
}

/// The body that the provider gets, and what it lacks.
pub(crate) struct RenderedRequest {
    pub body: Vec<u8>,
    pub removed: Vec<Removal>,
}

impl<'a> Inference<'a> {
    pub fn screen(route: &Route, bytes: &'a [u8]) -> Result<Self, Failure> {
        let wire = route.wire;
        let mut body =
            Object::parse(str::from_utf8(bytes).map_err(malformed)?).map_err(malformed)?;
        for (name, reason) in wire.rules().refused {
            if body.get(name).is_some_and(|member| member.raw() != "false") {
                return Err(refusal(name, reason));
            }
        }
        for options in body.get("prompt_cache_options").into_iter().map(Member::objects) {
            if options.map_err(malformed)?.iter().any(|it| it.get(COMPARED).is_some()) {
                return Err(refusal(COMPARED, STORED));
            }
        }
        let mut inspection = Inspection { wire, outline: RequestOutline::new(bytes.len()) };
        for name in ["tools", "system", "instructions"] {
            let whole = body.get(name).map_or("", Member::raw);
            if name == "tools" || whole.starts_with('"') {
                inspection.outline.add_text(whole);
            }
        }
        for name in [wire.rules().conversation, "system", "systemInstruction", "instructions"] {
            if let Some(member) = body.get_mut(name) {
                let parts = member.open().map_err(malformed)?;
                parts.iter().try_for_each(|part| inspection.visit(name, part, 0))?;
            }
        }
        let output_limit = match body.get("generationConfig").filter(|_| wire == Wire::Gemini) {
            Some(config) => match &config.objects().map_err(malformed)?[..] {
                [config] => output_limit(wire, config)?,
                _ => return Err(malformed("`generationConfig` is not an object")),
            },
            None if wire == Wire::Gemini => None,
            None => output_limit(wire, &body)?,
        };
        let streamed = match body.get("stream").map(Member::raw) {
            None | Some("false") => false,
            Some("true") => true,
            Some(_) => return Err(malformed("`stream` is not true or false")),
        };
        let model = route.model.clone().or_else(|| body.text("model").map(String::from));
        Ok(Self {
            model: model.ok_or_else(|| malformed("it names no model"))?,
            output_limit,
            outline: inspection.outline,
            streamed: if wire == Wire::Gemini { route.streams } else { streamed },
            wire,
            action: route.action,
            length: bytes.len(),
            body,
        })
    }

    pub fn render(mut self, terms: &RenderOptions) -> Result<RenderedRequest, Failure> {
        if !terms.provider_tools && ["-search", ":online"].iter().any(|it| terms.model.contains(it))
        {
            return Err(refusal(terms.model, NOT_ALLOWED));
        }
        let version = self.body.text("anthropic_version");
        let mut removed = self.remove_fields(terms)?;
        removed.extend(self.remove_tools(terms)?);
        let Self { wire, mut body, .. } = self;
        if wire == Wire::Responses
            && let Some(items @ (Member::List(_) | Member::Object(_))) = body.get_mut("input")
        {
            let mut has_stored = false;
            let keep = |item: &mut Object| {
                let is_stored = is_stored_reasoning(item);
                has_stored |= is_stored;
                !is_stored
            };
            items.retain(keep).map_err(malformed)?;
            let stored = || Removal::new(RemovalKind::Field, "input[stored reasoning]");
            removed.extend(has_stored.then(stored));
        }
        if let Some(from_header) = terms.vertex_version {
            body.set("anthropic_version", version.as_deref().unwrap_or(from_header));
        }
        let model_is_in_path = wire == Wire::Gemini
            || terms.vertex_version.is_some() && self.action == CallKind::Generate;
        if !model_is_in_path {
            body.set("model", terms.model);
        }
        // Chat completions store only when asked, and not every server knows the field.
        if wire == Wire::Responses {
            body.set("store", false);
        }
        if wire == Wire::Chat && self.streamed {
            body.set("stream_options", json!({"include_usage": true}));
        }
        let mut bytes = Vec::with_capacity(self.length + 256);
        serde_json::to_writer(&mut bytes, &body).map_err(malformed)?;
        Ok(RenderedRequest { body: bytes, removed })
    }

    fn remove_fields(&mut self, terms: &RenderOptions) -> Result<Vec<Removal>, Failure> {
        let rules = self.wire.rules();
        let passes = |name: &str| {
            lists(rules.passed, name)
                || terms.provider_tools && lists(rules.provider_run, name)
                || terms.passes.fields.iter().any(|listed| same_name(listed, name))
        };
        let mut removed = Vec::new();
        for (name, member) in self.body.members().filter(|(name, _)| !passes(name)) {
            if lists(rules.provider_run, name) && is_turned_on(member) {
                return Err(refusal(name, NOT_ALLOWED));
            }
            let is_ours_to_set = lists("model stream_options anthropic_version", name);
            if !is_ours_to_set && member.raw() != "false" {
                removed.push(Removal::new(RemovalKind::Field, name));
            }
        }
        // The pin must hold whatever the operator passes.
        self.body.retain(|name| passes(name) && !same_name(name, "model"));
        Ok(removed)
    }

    fn remove_tools(&mut self, terms: &RenderOptions) -> Result<Vec<Removal>, Failure> {
        let (wire, body) = (self.wire, &mut self.body);
        let mut filter = ToolFilter::new(wire, terms);
        let took_all = filter.apply(body).map_err(malformed)?;
        if let Some(items) = body.get_mut("input").filter(|_| wire == Wire::Responses) {
            for item in items.open().map_err(malformed)? {
                filter.apply(item).map_err(malformed)?;
            }
        }
        if let Some(tool) = filter.essential(body) {
            let reason = match tool.runner {
                ToolExecutor::Provider => NOT_ALLOWED,
                _ => "it is a tool that this server cannot meter or keep apart between users",
            };
            return Err(refusal(&format!("{:.64}", tool.kind), reason));
        }
        if took_all {
            // Providers reject a choice among no tools.
            body.retain(|name| !lists("tools tool_choice toolConfig", name));
            if wire == Wire::Chat {
                body.retain(|name| !same_name(name, "parallel_tool_calls"));
            }
        }
        Ok(filter.removed.iter().map(|tool| Removal::new(RemovalKind::Tool, &tool.kind)).collect())
    }
}

struct Inspection {
    wire: Wire,
    outline: RequestOutline,
}

impl Inspection {
    fn visit(&mut self, under: &str, part: &Object, depth: usize) -> Result<(), Failure> {
        if depth > MAX_DEPTH {
            return Err(malformed(format!("its content is nested over {MAX_DEPTH} deep")));
        }
        if let Some((name, reason)) = self.wire.objection(under, part) {
            return Err(refusal(&name, reason));
        }
        for (name, member) in part.members() {
            let raw = member.raw();
            if raw.starts_with(['{', '[']) && lists(self.wire.rules().nested, name) {
                let parts = member.objects().map_err(malformed)?;
                parts.iter().try_for_each(|part| self.visit(name, part, depth + 1))?;
            } else {
                self.outline.add(name, raw, part);
            }
        }
        Ok(())
    }
}

/// Whether a field that has the provider search or call out asks for that.
fn is_turned_on(field: &Member) -> bool {
    let is_on = |settings: &Object| settings.text("mode").as_deref() != Some("off");
    field.objects().map_or(true, |all| all.iter().any(is_on))
}

/// Also refuses several replies at once, which would multiply the limit.
fn output_limit(wire: Wire, settings: &Object) -> Result<Option<u64>, Failure> {
    let (names, mut limit, mut binding) = (wire.rules().output_limits, None, true);
    for (name, member) in settings.members() {
        if lists("n candidateCount", name) && member.raw() != "1" {
            return Err(refusal(name, "it asks for several replies at once"));
        } else if lists(names, name) {
            let tokens = member.raw().parse::<u32>();
            let tokens = tokens.map_err(|_| malformed(format!("`{name}` is not a token count")))?;
            limit = limit.max(Some(u64::from(tokens)));
            // Some servers take zero for no limit, and some pass over a name in another spelling.
            binding &= tokens > 0 && names.split(' ').any(|listed| listed == name);
        }
    }
    Ok(limit.filter(|_| binding))
}

/// Reasoning that has only an id is looked up at the provider. The chat works without it.
fn is_stored_reasoning(item: &Object) -> bool {
    let holds = |name| item.get(name).is_some_and(|member| member.raw().len() > 2);
    item.text("type").as_deref() == Some("reasoning")
        && holds("id")
        && !holds("encrypted_content")
        && !holds("content")
}

fn refusal(name: &str, reason: &str) -> Failure {
    let failure = Failure::invalid(format!("this server does not pass `{name}`: {reason}"));
    if reason == STORED { failure.hint("send the content itself in the request") } else { failure }
}

fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("the request is not valid: {cause:.300}", cause = cause.to_string()))
}
