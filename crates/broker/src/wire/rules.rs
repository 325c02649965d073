//! What each format may carry. Users share one account, so a request may neither reach what is
//! stored there, nor make the provider fetch something, nor start work that its response does not
//! account for. A field that is in none of the lists is removed, and the operator is told.

use super::Wire;
use super::json::{Object, is_among, same_name};

pub(super) const STORED: &str = "it refers to something stored at the provider";
const FETCHED: &str = "it has the provider fetch a URL";
const UNMETERED: &str = "its tokens could not be metered";

pub(super) struct Rules {
    /// Separated by spaces, as are the next three.
    pub passed: &'static str,
    /// Fields that make the provider search or call out, passed if the admin allows that.
    pub provider_run: &'static str,
    /// The members of a message, or of a part of one, under which there are further parts.
    pub nested: &'static str,
    pub output_limits: &'static str,
    /// Fields without which a request would mean something else, and why they cannot pass.
    pub refused: &'static [(&'static str, &'static str)],
    pub conversation: &'static str,
}

/// Who would run a tool.
#[derive(PartialEq, Eq)]
pub(super) enum ToolExecutor {
    Agent,
    /// It searches or calls out, keeps nothing, and its tokens are in the response's usage.
    Provider,
    /// It keeps state at the provider, uses another model, or is not known.
    Nobody,
}

pub(super) fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| same_name(listed, name))
}

impl Wire {
    pub(super) fn rules(self) -> &'static Rules {
        match self {
            Self::Anthropic => &Rules {
                passed: "messages system max_tokens stream tools tool_choice thinking temperature \
                         top_k top_p stop_sequences metadata cache_control context_management \
                         compaction output_config output_format inference_geo",
                provider_run: "mcp_servers",
                nested: "content source tool_changes tool definition",
                output_limits: "max_tokens",
                refused: &[("container", STORED), ("thread", STORED)],
                conversation: "messages",
            },
            Self::Responses => &Rules {
                passed: "input instructions max_output_tokens stream stream_options tools \
                         tool_choice parallel_tool_calls max_tool_calls reasoning include text \
                         temperature top_p top_logprobs truncation metadata user safety_identifier \
                         prompt_cache_key prompt_cache_retention prompt_cache_options",
                provider_run: "search_parameters",
                nested: "content output image_url",
                output_limits: "max_output_tokens",
                refused: &[
                    ("background", UNMETERED),
                    ("previous_response_id", STORED),
                    ("conversation", STORED),
                    ("prompt", STORED),
                ],
                conversation: "input",
            },
            Self::Chat => &Rules {
                passed: "messages max_tokens max_completion_tokens stream tools tool_choice \
                         parallel_tool_calls functions function_call reasoning_effort verbosity \
                         response_format temperature top_p stop seed frequency_penalty \
                         presence_penalty logit_bias logprobs top_logprobs user safety_identifier \
                         prompt_cache_key prompt_cache_retention prompt_cache_options",
                provider_run: "web_search_options search_parameters",
                nested: "content file image_url video_url audio_url",
                output_limits: "max_tokens max_completion_tokens",
                refused: &[("deferred", UNMETERED)],
                conversation: "messages",
            },
            Self::Gemini => &Rules {
                passed: "contents systemInstruction generationConfig tools toolConfig \
                         safetySettings",
                provider_run: "",
                nested: "parts functionResponse inlineData",
                output_limits: "maxOutputTokens max_output_tokens",
                refused: &[("cachedContent", STORED)],
                conversation: "contents",
            },
        }
    }

    /// The field, and the reason, for which a message or a part of one cannot pass.
    pub(super) fn objection(self, under: &str, part: &Object) -> Option<(String, &'static str)> {
        let kind = part.text("type");
        let kind = kind.as_deref();
        if self == Self::Anthropic && same_name(under, "source") {
            match kind {
                Some("base64" | "text" | "content") => {}
                Some("url") => return Some(("source".to_owned(), FETCHED)),
                _ => return Some(("source".to_owned(), STORED)),
            }
        }
        if same_name(under, "definition")
            && self.runner(kind.unwrap_or("custom"), part) != ToolExecutor::Agent
        {
            return Some((
                "definition".to_owned(),
                "a provider's tool can be declared only in `tools`",
            ));
        }
        let is_reference = match kind {
            Some(kind) => kind == "item_reference",
            None => part.get("id").is_some() && part.get("role").is_none(),
        };
        if self == Self::Responses && is_reference {
            return Some(("item_reference".to_owned(), STORED));
        }
        part.members().find_map(|(name, member)| {
            let inline = member.raw().starts_with("\"data:");
            let reason = match self {
                _ if same_name(name, "file_id") => STORED,
                Self::Anthropic => return None,
                Self::Gemini => same_name(name, "fileData").then_some(FETCHED)?,
                Self::Chat if same_name(name, "audio") => STORED,
                Self::Responses | Self::Chat => {
                    let nested = member.raw().starts_with('{') && lists(self.rules().nested, name);
                    let is_url = ["url", "image_url", "file_url", "video_url", "audio_url"];
                    let holds_url = || same_name(name, "file_data") && member.raw().contains(':');
                    (!inline && !nested && (is_among(name, &is_url) || holds_url()))
                        .then_some(FETCHED)?
                }
            };
            Some((name.to_owned(), reason))
        })
    }

    /// `name` is a tool's `type`, or in Gemini one of its fields.
    pub(super) fn runner(self, name: &str, tool: &Object) -> ToolExecutor {
        let starts = |prefixes: &str| prefixes.split(' ').any(|prefix| name.starts_with(prefix));
        let (agent, provider) = match self {
            Self::Anthropic => (
                name == "custom"
                    || starts("bash_2 text_editor_ computer_ memory_ browser_toolset_ wait_"),
                starts("web_search_ web_fetch_ tool_search_tool_ mcp_toolset"),
            ),
            Self::Gemini => (
                lists("functionDeclarations computerUse", name),
                lists("googleSearch googleSearchRetrieval googleMaps urlContext mcpServers", name),
            ),
            Self::Responses | Self::Chat => {
                let agent = match name {
                    "function" | "custom" | "namespace" | "local_shell" | "apply_patch" => true,
                    "computer" | "computer_use_preview" => true,
                    // The provider runs it, but it only tells the time.
                    "clock" => true,
                    "tool_search" => tool.text("execution").as_deref() == Some("client"),
                    "shell" => tool.get("environment").is_none_or(|environment| {
                        let local = |it: &Object| it.text("type").as_deref() == Some("local");
                        environment.objects().is_ok_and(|it| it.len() == 1 && local(&it[0]))
                    }),
                    _ => false,
                };
                let remote_mcp = name == "mcp" && tool.get("server_url").is_some();
                (agent, remote_mcp || starts("web_search x_search live_search tool_search"))
            }
        };
        match (agent, provider) {
            (true, _) => ToolExecutor::Agent,
            (false, true) => ToolExecutor::Provider,
            (false, false) => ToolExecutor::Nobody,
        }
    }
}
