//! The providers that this server can call, and where their credentials come from.

mod aws;
mod cloud;
mod credential;
mod google;
mod provider;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use remote_llm_protocol::{Failure, Secret};
use serde::Deserialize;
use url::Url;

use crate::wire::Wire;
pub use cloud::Cloud;
pub(crate) use credential::Key;
pub(crate) use provider::Provider;

/// Gives a setting's value. A blank one is unset.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

const BUILT_IN: [(&str, &[Wire], &str); 4] = [
    ("openai", &[Wire::Responses, Wire::Chat], "https://api.openai.com/v1"),
    ("anthropic", &[Wire::Anthropic], "https://api.anthropic.com"),
    ("xai", &[Wire::Responses, Wire::Chat], "https://api.x.ai/v1"),
    ("google", &[Wire::Gemini], "https://generativelanguage.googleapis.com"),
];

/// A provider that the operator adds. One with a built-in's name changes only what it gives. Its
/// credential is in `NAME_API_KEY`, `NAME_API_KEY_FILE` or `NAME_API_KEY_COMMAND`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSpec {
    pub name: String,
    pub format: Option<Wire>,
    pub base_url: Option<String>,
    /// Unless this is `false`, the provider is not ready without a credential.
    pub needs_key: Option<bool>,
    /// The header that carries the bare key, if not the format's usual one.
    pub key_header: Option<String>,
    /// The longest reply of any of its models, reserved for a call that sets no maximum.
    pub max_output_tokens: Option<u64>,
    /// Sent with every call.
    pub headers: BTreeMap<String, Secret>,
    /// Request fields, types of tools and request headers to pass unchecked.
    pub pass_fields: Vec<String>,
    pub pass_tools: Vec<String>,
    pub pass_headers: Vec<String>,
}

#[derive(Clone)]
pub struct Providers(Vec<Arc<Provider>>);

impl Providers {
    pub fn from_variables(variable: Lookup, mut extra: Vec<ProviderSpec>) -> Result<Self, Failure> {
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let mut providers = Vec::new();
        for (name, wires, base_url) in BUILT_IN {
            let changed = extra.extract_if(.., |spec| spec.name == name).next();
            let spec = ProviderSpec { name: name.to_owned(), ..changed.unwrap_or_default() };
            providers.push(Arc::new(Provider::new(spec, Some((wires, base_url)), &variable)?));
        }
        for spec in extra {
            providers.push(Arc::new(Provider::new(spec, None, &variable)?));
        }
        Ok(Self(providers))
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|provider| provider.name.as_str()).collect()
    }

    /// The files that no sandbox may see.
    pub fn key_files(&self) -> Vec<PathBuf> {
        self.0.iter().flat_map(|provider| provider.credential.files.clone()).collect()
    }

    /// What a test of the outbound proxy should try to reach: a provider that is in use.
    pub fn probe_url(&self) -> &Url {
        let ready = self.0.iter().find(|provider| provider.credential.problem().is_none());
        &ready.unwrap_or(&self.0[0]).base_url
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Arc<Provider>, Failure> {
        self.0.iter().find(|provider| provider.name == name).ok_or_else(|| {
            Failure::invalid(format!("this server has no provider named {name:?}"))
                .hint(format!("use one of {}, or add it in AGENTS_CONFIG", self.names().join(", ")))
        })
    }
}
