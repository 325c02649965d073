//! The paths that pass. The URL of a call is built here, and holds nothing of the caller's but a
//! checked model id.

use http::{Method, Uri};
use url::Url;

use super::Wire;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub wire: Wire,
    pub action: CallKind,
    /// Gemini and Vertex name the model in the path.
    pub model: Option<String>,
    /// Gemini also says there whether it streams.
    pub streams: bool,
    gemini_version: &'static str,
    beta: bool,
}

/// Where in Google's cloud the models are called.
pub(crate) struct VertexPlace {
    pub project: String,
    pub location: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallKind {
    Generate,
    /// Providers do this for free.
    CountTokens,
}

impl Route {
    /// The first segment of `uri` is the provider's name.
    pub fn find(method: &Method, uri: &Uri) -> Option<Self> {
        if method != Method::POST {
            return None;
        }
        let asks = |pair| uri.query().is_some_and(|query| query.split('&').any(|it| it == pair));
        let plain = |wire, action| Self {
            wire,
            action,
            model: None,
            streams: false,
            gemini_version: "v1beta",
            beta: wire == Wire::Anthropic && asks("beta=true"),
        };
        let gemini = |call: &str, gemini_version| {
            let (model, method) = call.rsplit_once(':')?;
            let (action, streams) = match method {
                "generateContent" => (CallKind::Generate, false),
                "streamGenerateContent" if asks("alt=sse") => (CallKind::Generate, true),
                "countTokens" => (CallKind::CountTokens, false),
                _ => return None,
            };
            let model = Some(model.to_owned());
            Some(Self { model, streams, gemini_version, ..plain(Wire::Gemini, action) })
        };
        match uri.path().split('/').skip(2).take(10).collect::<Vec<_>>()[..] {
            ["v1", "responses"] => Some(plain(Wire::Responses, CallKind::Generate)),
            ["v1", "chat", "completions"] => Some(plain(Wire::Chat, CallKind::Generate)),
            ["v1", "messages"] => Some(plain(Wire::Anthropic, CallKind::Generate)),
            ["v1", "messages", "count_tokens"] => {
                Some(plain(Wire::Anthropic, CallKind::CountTokens))
            }
            ["v1", "models", call] => gemini(call, "v1"),
            ["v1beta", "models", call]
            | [_, "publishers", "google", "models", call]
            | [_, "projects", _, "locations", _, "publishers", "google", "models", call] => {
                gemini(call, "v1beta")
            }
            ["v1", "projects", _, "locations", _, "publishers", "anthropic", "models", call] => {
                match call.rsplit_once(':')? {
                    ("count-tokens", "rawPredict") => {
                        Some(plain(Wire::Anthropic, CallKind::CountTokens))
                    }
                    (model, "rawPredict" | "streamRawPredict") => {
                        let model = Some(model.to_owned());
                        Some(Self { model, ..plain(Wire::Anthropic, CallKind::Generate) })
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    pub fn url(&self, base: &Url, vertex: Option<&VertexPlace>, model: &str, streams: bool) -> Url {
        let call = match (self.wire, self.action, streams) {
            (Wire::Gemini, CallKind::CountTokens, _) => format!("{model}:countTokens"),
            (Wire::Gemini, _, true) => format!("{model}:streamGenerateContent"),
            (Wire::Gemini, _, false) => format!("{model}:generateContent"),
            (_, CallKind::CountTokens, _) => "count-tokens:rawPredict".to_owned(),
            (_, _, true) => format!("{model}:streamRawPredict"),
            (_, _, false) => format!("{model}:rawPredict"),
        };
        let mut url = base.clone();
        let mut path = url.path_segments_mut().expect("an http URL has a path");
        path.pop_if_empty();
        match (self.wire, vertex) {
            (Wire::Responses, _) => path.push("responses"),
            (Wire::Chat, _) => path.extend(["chat", "completions"]),
            (Wire::Anthropic, None) => {
                let counts = self.action == CallKind::CountTokens;
                path.extend(["v1", "messages"]).extend(counts.then_some("count_tokens"))
            }
            (Wire::Gemini, None) => path.extend([self.gemini_version, "models", &call]),
            (wire, Some(VertexPlace { project, location })) => {
                // Anthropic's SDK has the version in its base URL, and Google's does not.
                let (version, publisher) = match wire {
                    Wire::Gemini => (Some("v1beta1"), "google"),
                    _ => (None, "anthropic"),
                };
                path.extend(version).extend(["projects", project, "locations", location]);
                path.extend(["publishers", publisher, "models", &call])
            }
        };
        drop(path);
        if self.beta && vertex.is_none() {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        if self.streams {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upstream(method: Method, path: &str) -> Option<String> {
        let base = Url::parse("http://provider.test/base/").unwrap();
        let route = Route::find(&method, &path.parse().unwrap())?;
        Some(route.url(&base, None, "a/b", route.streams).as_str().replace(base.as_str(), ""))
    }

    #[test]
    fn only_known_parts_of_a_path_and_query_go_on() {
        for (path, expected) in [
            ("/p/v1/responses?background=true", "responses"),
            ("/p/v1/chat/completions", "chat/completions"),
            ("/p/v1/messages?x=1&beta=true", "v1/messages?beta=true"),
            (
                "/p/v1/projects/x/locations/y/publishers/anthropic/models/m:rawPredict",
                "v1/messages",
            ),
            ("/p/v1/messages/count_tokens", "v1/messages/count_tokens"),
            ("/p/v1/models/m:generateContent?fields=candidates", "v1/models/a%2Fb:generateContent"),
            (
                "/p/v1beta/models/m:streamGenerateContent?alt=sse&key=k",
                "v1beta/models/a%2Fb:streamGenerateContent?alt=sse",
            ),
        ] {
            assert_eq!(upstream(Method::POST, path).as_deref(), Some(expected));
        }
    }

    #[test]
    fn all_but_inference_has_no_route() {
        assert_eq!(upstream(Method::GET, "/p/v1/responses"), None);
        for path in [
            "/p/v1/files",
            "/p/v1/batches",
            "/p/v1/embeddings",
            "/p/v1/messages/batches",
            "/p/v1/responses/resp_1/cancel",
            "/p/v1/responses/../files",
            "/p/v1beta/cachedContents",
            "/p/v1beta/models/m:batchGenerateContent",
            "/p/v1beta/models/m:streamGenerateContent",
            "/p/v1/projects/x/locations/y/publishers/anthropic/models/m:predict",
            "/p/v1/projects/x/locations/y/publishers/meta/models/m:rawPredict",
            "/p",
        ] {
            assert_eq!(upstream(Method::POST, path), None, "{path}");
        }
    }
}
