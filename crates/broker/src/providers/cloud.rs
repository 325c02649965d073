//! The clouds that sell a provider's models, and how each differs from the provider's own API.

use remote_llm_protocol::Failure;

use super::Lookup;
use crate::wire::{VertexPlace, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Cloud {
    Azure,
    Bedrock,
    Foundry,
    Vertex,
}

/// Where in its cloud a provider is.
#[derive(Default)]
pub(super) struct CloudLocation {
    /// None where the operator must name their own resource.
    pub base_url: Option<String>,
    pub vertex: Option<VertexPlace>,
    pub aws_region: Option<String>,
}

impl Cloud {
    pub const ALL: [Self; 4] = [Self::Azure, Self::Bedrock, Self::Foundry, Self::Vertex];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Reads `PREFIX_CLOUD`.
    pub(super) fn chosen(
        prefix: &str,
        wire: Wire,
        variable: Lookup,
    ) -> Result<Option<Self>, Failure> {
        let setting = format!("{prefix}_CLOUD");
        let Some(typed) = variable(&setting) else { return Ok(None) };
        let possible: &[Self] = match wire {
            Wire::Anthropic => &[Self::Bedrock, Self::Foundry, Self::Vertex],
            Wire::Responses | Wire::Chat => &[Self::Azure, Self::Bedrock],
            Wire::Gemini => &[Self::Vertex],
        };
        let found = possible.iter().find(|cloud| typed.eq_ignore_ascii_case(cloud.name()));
        found.copied().map(Some).ok_or_else(|| {
            let names: Vec<_> = possible.iter().map(|cloud| cloud.name()).collect();
            Failure::invalid(format!("{setting} cannot be {typed:?}"))
                .hint(format!("use {}, or leave it unset", names.join(" or ")))
        })
    }

    pub(super) fn site(
        self,
        prefix: &str,
        wire: Wire,
        variable: Lookup,
    ) -> Result<CloudLocation, Failure> {
        let own_region = format!("{prefix}_REGION");
        // The values go into host names and paths.
        let read = |names: &[&str], default: Option<&str>, punctuation: &str| {
            let found = names.iter().find_map(|name| Some((*name, variable(name)?)));
            let plain = |letter: char| {
                matches!(letter, 'a'..='z' | '0'..='9') || punctuation.contains(letter)
            };
            match found {
                Some((_, value)) if value.chars().all(plain) => Ok(value),
                Some((name, value)) => Err(Failure::invalid(format!("{name} cannot be {value:?}"))
                    .hint("give the id, in lower-case letters, digits and `-`")),
                None => default.map(str::to_owned).ok_or_else(|| {
                    Failure::invalid(format!(
                        "{prefix}_CLOUD={} needs a further setting",
                        self.name()
                    ))
                    .hint(format!("set {}", names.join(" or ")))
                }),
            }
        };
        Ok(match self {
            Self::Azure | Self::Foundry => CloudLocation::default(),
            Self::Bedrock => {
                let region = read(&[&own_region, "AWS_REGION", "AWS_DEFAULT_REGION"], None, "-")?;
                let path = if wire == Wire::Anthropic { "anthropic" } else { "openai/v1" };
                let base_url = Some(format!("https://bedrock-mantle.{region}.api.aws/{path}"));
                CloudLocation { base_url, vertex: None, aws_region: Some(region) }
            }
            Self::Vertex => {
                let project = read(&["GOOGLE_CLOUD_PROJECT"], None, "-.:")?;
                let location = read(&[&own_region, "GOOGLE_CLOUD_LOCATION"], Some("global"), "-")?;
                let host = match location.as_str() {
                    "global" => "aiplatform".to_owned(),
                    "us" | "eu" => format!("aiplatform.{location}.rep"),
                    region => format!("{region}-aiplatform"),
                };
                let path = if wire == Wire::Anthropic { "v1" } else { "" };
                let base_url = Some(format!("https://{host}.googleapis.com/{path}"));
                CloudLocation {
                    base_url,
                    vertex: Some(VertexPlace { project, location }),
                    aws_region: None,
                }
            }
        })
    }

    /// Agents know a model by its maker's id, and Codex picks its tools by that.
    pub(super) fn model_id(self, id: &str) -> String {
        match self {
            Self::Bedrock if id.starts_with("claude-") => format!("anthropic.{id}"),
            Self::Bedrock if id.starts_with("gpt-") => format!("openai.{id}"),
            _ => id.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_follows_from_the_region() {
        for (cloud, wire, region, expected) in [
            (
                Cloud::Bedrock,
                Wire::Anthropic,
                "eu-west-1",
                "bedrock-mantle.eu-west-1.api.aws/anthropic",
            ),
            (
                Cloud::Bedrock,
                Wire::Responses,
                "us-east-2",
                "bedrock-mantle.us-east-2.api.aws/openai/v1",
            ),
            (Cloud::Vertex, Wire::Anthropic, "", "aiplatform.googleapis.com/v1"),
            (Cloud::Vertex, Wire::Anthropic, "eu", "aiplatform.eu.rep.googleapis.com/v1"),
            (Cloud::Vertex, Wire::Gemini, "us-east5", "us-east5-aiplatform.googleapis.com/"),
        ] {
            let variable = |name: &str| match name {
                "A_REGION" => Some(region.to_owned()).filter(|it| !it.is_empty()),
                "GOOGLE_CLOUD_PROJECT" => Some("shop".to_owned()),
                _ => None,
            };
            let site = cloud.site("A", wire, &variable).unwrap();
            assert_eq!(site.base_url.unwrap(), format!("https://{expected}"));
        }
    }
}
