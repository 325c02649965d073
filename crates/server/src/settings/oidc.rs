//! The settings for an identity provider.

use std::time::Duration;

use remote_llm_protocol::http::is_loopback;
use remote_llm_protocol::{Failure, Secret};
use remote_llm_sign_in::{Admission, OidcSettings};

use crate::variables::{Lookup, duration, parsed};

const USUAL_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// The provider's word holds for under an hour, which leaves time to ask again.
const LONGEST_INTERVAL: Duration = Duration::from_secs(45 * 60);

pub fn read(lookup: Lookup) -> Result<Option<OidcSettings>, Failure> {
    let list = |name| {
        let text = lookup(name).unwrap_or_default();
        Vec::from_iter(
            text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned),
        )
    };
    let words = |name| Vec::from_iter(list(name).join(" ").split_whitespace().map(str::to_owned));
    let domains =
        words("OIDC_ALLOWED_DOMAINS").into_iter().map(|it| it.trim_start_matches('@').into());
    let admission = Admission { domains: domains.collect(), groups: list("OIDC_ALLOWED_GROUPS") };
    let (issuer, client_id) =
        match (parsed(lookup, "OIDC_ISSUER", None, issuer)?, lookup("OIDC_CLIENT_ID")) {
            (Some(issuer), Some(client_id)) => (issuer, client_id),
            (None, None) => return Ok(None),
            _ => return Err(Failure::invalid("only one of OIDC_ISSUER and OIDC_CLIENT_ID is set")),
        };
    if admission.domains.is_empty() && admission.groups.is_empty() {
        return Err(Failure::invalid("OIDC_ISSUER is set, but nothing says who may sign in").hint(
            "set OIDC_ALLOWED_DOMAINS, such as example.com, or OIDC_ALLOWED_GROUPS. \
             OIDC_ALLOWED_DOMAINS=* lets in everyone whom the provider knows",
        ));
    }
    Ok(Some(OidcSettings {
        issuer,
        client_id,
        client_secret: lookup("OIDC_CLIENT_SECRET").map(Secret::new),
        scopes: words("OIDC_SCOPES"),
        groups_claim: lookup("OIDC_GROUPS_CLAIM").unwrap_or_else(|| "groups".to_owned()),
        admission,
        check_interval: parsed(lookup, "OIDC_CHECK_INTERVAL", USUAL_INTERVAL, |text| {
            let is_fit = |it: &Duration| (Duration::from_secs(1)..=LONGEST_INTERVAL).contains(it);
            duration(text).ok().filter(is_fit).ok_or("a duration from 1s to 45m")
        })?,
    }))
}

/// It is kept as it was typed, since the provider's own spelling must match to the letter.
fn issuer(text: &str) -> Result<Option<String>, &'static str> {
    let is_safe = |url: url::Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_loopback),
        scheme => scheme == "https",
    };
    let issuer = text.strip_suffix("/.well-known/openid-configuration").unwrap_or(text);
    issuer.parse().is_ok_and(is_safe).then(|| Some(issuer.to_owned())).ok_or("an https URL")
}
