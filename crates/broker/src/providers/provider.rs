//! One provider as the operator has set it up.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use remote_llm_protocol::Failure;
use url::Url;

use super::credential::{Credential, Key};
use super::{Cloud, Lookup, ProviderSpec};
use crate::wire::{PassThrough, TRANSPORT_HEADERS, VertexPlace, Wire};

/// A provider, a variable as its own SDK names it, and the header that carries the value.
const ACCOUNT_HEADERS: [(&str, &str, &str); 3] = [
    ("anthropic", "ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id"),
    ("openai", "OPENAI_ORG_ID", "openai-organization"),
    ("openai", "OPENAI_PROJECT_ID", "openai-project"),
];
const OAUTH_BETA: &str = "oauth-2025-04-20";

pub(crate) struct Provider {
    pub name: String,
    pub wires: Vec<Wire>,
    pub base_url: Url,
    pub cloud: Option<Cloud>,
    pub vertex: Option<VertexPlace>,
    pub credential: Credential,
    pub passes: PassThrough,
    /// Of its variables.
    prefix: String,
    headers: HeaderMap,
    max_output_tokens: u64,
    key_header: Option<HeaderName>,
    /// The credential is an access token, and no API key.
    is_token: bool,
}

impl Provider {
    /// A built-in provider comes with its formats and its base URL.
    pub(super) fn new(
        spec: ProviderSpec,
        built_in: Option<(&[Wire], &str)>,
        variable: Lookup,
    ) -> Result<Self, Failure> {
        let name = spec.name.clone();
        let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if name.is_empty() || !name.bytes().all(plain) {
            return Err(Failure::invalid(format!("{name:?} is not a valid provider name"))
                .hint("use lower-case letters, digits, `-` and `_`"));
        }
        let prefix = name.to_uppercase().replace('-', "_");
        let wires = spec.format.map(|wire| vec![wire]).or(built_in.map(|it| it.0.to_vec()));
        let wires = wires.ok_or_else(|| {
            Failure::invalid(format!("the provider {name} has no format"))
                .hint("give it `format`: responses, chat, anthropic or gemini")
        })?;
        let cloud = Cloud::chosen(&prefix, wires[0], variable)?;
        let site = cloud.map(|cloud| cloud.site(&prefix, wires[0], variable)).transpose()?;
        let usual_url = match &site {
            Some(site) => site.base_url.clone(),
            None => built_in.map(|it| it.1.to_owned()),
        };
        let base_url = variable(&format!("{prefix}_BASE_URL")).or(spec.base_url.clone());
        let base_url = checked_url(base_url.or(usual_url), &name, &prefix)?;
        let (site, needs_key) = (site.unwrap_or_default(), spec.needs_key != Some(false));
        let credential = Credential::new(&name, &prefix, needs_key, &site, variable)?;
        // Gemini's own API takes keys, so that is what a command prints for it.
        let takes_tokens = wires[0] != Wire::Gemini || cloud.is_some();
        let is_token = says_token(&prefix, variable)?;
        let header_name = |setting: &str, text: &String| {
            let header = HeaderName::try_from(text).ok();
            let is_free = |it: &HeaderName| !TRANSPORT_HEADERS.contains(&it.as_str());
            header.filter(|it| setting == "key_header" || is_free(it)).ok_or_else(|| {
                Failure::invalid(format!("the provider {name} cannot have {text:?} in {setting}"))
                    .hint(
                        "give a header's name, but none that carries the key or frames the request",
                    )
            })
        };
        let mut headers = HeaderMap::new();
        for (header, value) in &spec.headers {
            headers.insert(header_name("headers", header)?, header_value(header, value.expose())?);
        }
        for (_, setting, header) in ACCOUNT_HEADERS.iter().filter(|it| it.0 == name) {
            if let Some(value) = variable(setting) {
                headers.insert(*header, header_value(setting, &value)?);
            }
        }
        let passed = spec.pass_headers.iter().map(|header| header_name("pass_headers", header));
        let passed = passed.collect::<Result<_, _>>()?;
        let key_header = spec.key_header.as_ref().map(|header| header_name("key_header", header));
        Ok(Self {
            is_token: credential.is_google()
                || is_token.unwrap_or(credential.is_command() && takes_tokens),
            key_header: key_header.transpose()?,
            passes: PassThrough {
                fields: spec.pass_fields,
                tools: spec.pass_tools,
                headers: passed,
            },
            max_output_tokens: spec.max_output_tokens.unwrap_or(128_000),
            vertex: site.vertex,
            name,
            wires,
            base_url,
            cloud,
            credential,
            prefix,
            headers,
        })
    }

    /// The format that decides how its base URL and its errors look.
    pub fn wire(&self) -> Wire {
        self.wires[0]
    }

    /// The id under which this provider knows a model.
    pub fn model_id(&self, id: &str) -> String {
        self.cloud.map_or_else(|| id.to_owned(), |cloud| cloud.model_id(id))
    }

    /// What to reserve for the output of a call that names this maximum.
    pub fn most_output(&self, named: Option<u64>) -> u64 {
        match named {
            // xAI leaves reasoning and function calls out of the maximum, and charges for them.
            Some(named) if self.name == "xai" => named.max(self.max_output_tokens),
            Some(named) => named,
            None => self.max_output_tokens,
        }
    }

    /// What the operator should check when the credential is rejected.
    pub fn key_settings(&self) -> String {
        let (origin, prefix) = (self.credential.origin.clone(), &self.prefix);
        match self.credential.is_command() {
            true => format!("{origin} and {prefix}_KEY_TYPE"),
            false => origin,
        }
    }

    /// Adds the operator's headers and the credential, in place of any that the caller gave.
    pub fn authorize(
        &self,
        request: &mut reqwest::Request,
        key: Option<&Key>,
    ) -> Result<(), Failure> {
        request.headers_mut().extend(self.headers.clone());
        match key {
            Some(Key { signer: Some(signer), .. }) => return signer.sign(request),
            Some(Key { secret, .. }) => self.add_key(request.headers_mut(), secret.expose()),
            None => {}
        }
        Ok(())
    }

    fn add_key(&self, headers: &mut HeaderMap, key: &str) {
        let mut set = |name: HeaderName, value: &str| {
            headers.insert(name, header_value("", value).expect("a credential is printable ASCII"));
        };
        if let Some(name) = &self.key_header {
            return set(name.clone(), key);
        }
        let (bare, as_bearer) = match (self.cloud, self.wire()) {
            _ if self.is_token => (None, true),
            (Some(Cloud::Foundry), _) => (Some("x-api-key"), false),
            (_, Wire::Gemini) => (Some("x-goog-api-key"), false),
            // Anthropic's SDK sends a bearer. Claude Code sends the other, so gateways read that.
            (None, Wire::Anthropic) => (Some("x-api-key"), true),
            _ => (None, true),
        };
        if let Some(name) = bare {
            set(HeaderName::from_static(name), key);
        }
        if as_bearer {
            set(header::AUTHORIZATION, &format!("Bearer {key}"));
        }
        if self.is_token && self.cloud.is_none() && self.wire() == Wire::Anthropic {
            let given = headers.get_all("anthropic-beta").into_iter().flat_map(HeaderValue::to_str);
            let given = given.flat_map(|list| list.split(',')).map(str::trim);
            let betas: Vec<_> = given.filter(|it| *it != OAUTH_BETA).chain([OAUTH_BETA]).collect();
            let betas = betas.join(",").try_into().expect("its parts were header values");
            headers.insert("anthropic-beta", betas);
        }
    }
}

/// The messages leave the value out, since it may hold a password.
fn checked_url(url: Option<String>, name: &str, prefix: &str) -> Result<Url, Failure> {
    let hint = format!("set {prefix}_BASE_URL to an http or https URL without credentials");
    let fault = if url.is_some() { "is not valid" } else { "is missing" };
    url.and_then(|url| Url::parse(&url).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| {
            Failure::invalid(format!("the base URL of the provider {name} {fault}")).hint(hint)
        })
}

fn says_token(prefix: &str, variable: Lookup) -> Result<Option<bool>, Failure> {
    let setting = format!("{prefix}_KEY_TYPE");
    match variable(&setting).map(|value| value.to_lowercase()).as_deref() {
        None => Ok(None),
        Some("key") => Ok(Some(false)),
        Some("token") => Ok(Some(true)),
        // The value may be the key itself, put there by mistake.
        Some(_) => {
            Err(Failure::invalid(format!("{setting} is not valid")).hint("use key or token"))
        }
    }
}

fn header_value(setting: &str, text: &str) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        Failure::invalid(format!("the value of {setting} does not fit in a header"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
