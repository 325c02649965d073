//! Decides from the provider's claims who someone is, and whether they may sign in.

use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Link, User, Vouched};
use serde_json::{Map, Value};

const GOOGLE: &str = "https://accounts.google.com";
const MAX_NAME_LENGTH: usize = 64;

/// Who may sign in. Each list that is not empty must match.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// `*` stands for anybody whom the provider lets in.
    pub domains: Vec<String>,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Claims {
    pub subject: String,
    name: Option<String>,
    /// With whether the provider has verified it.
    email: Option<(String, bool)>,
    /// Google's word that the account belongs to this organisation.
    hosted_domain: Option<String>,
    groups: Option<Vec<String>>,
}

impl Claims {
    /// `groups_claim` is a claim's name, or a path with dots to one inside another.
    pub fn read(claims: &Map<String, Value>, groups_claim: &str) -> Self {
        let text = |name: &str| claims.get(name).and_then(Value::as_str).map(str::to_owned);
        let is_verified =
            claims.get("email_verified").is_some_and(|it| *it == true || *it == "true");
        let nested = || {
            let (outer, inner) = groups_claim.split_once('.')?;
            inner.split('.').try_fold(claims.get(outer)?, Value::get)
        };
        let groups = claims.get(groups_claim).or_else(nested).map(|groups| {
            let listed = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
            listed.iter().filter_map(Value::as_str).map(str::to_owned).collect()
        });
        Self {
            subject: text("sub").unwrap_or_default(),
            name: text("preferred_username").or_else(|| text("name")),
            email: text("email").map(|email| (email, is_verified)),
            hosted_domain: text("hd"),
            groups,
        }
    }

    /// What the provider said the last time.
    pub fn remembered(user: &User, link: &Link) -> Self {
        let domain =
            user.email.as_ref().and_then(|email| Some(email.rsplit_once('@')?.1.to_owned()));
        Self {
            subject: link.subject.clone(),
            name: Some(user.name.clone()),
            email: user.email.clone().map(|email| (email, true)),
            hosted_domain: domain,
            groups: Some(link.groups.clone()),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.email.is_some() && self.groups.is_some()
    }

    /// Takes from `other` what these leave out.
    pub fn or(self, other: Self) -> Self {
        Self {
            subject: self.subject,
            name: self.name.or(other.name),
            email: self.email.or(other.email),
            hosted_domain: self.hosted_domain.or(other.hosted_domain),
            groups: self.groups.or(other.groups),
        }
    }

    /// A name that a user can have.
    pub fn user_name(&self) -> String {
        let mailbox = self.email.as_ref().and_then(|(email, _)| email.split('@').next());
        let is_plain =
            |character: &char| character.is_alphanumeric() || " .@_'+-".contains(*character);
        let plain =
            |name: &str| String::from_iter(name.chars().filter(is_plain).take(MAX_NAME_LENGTH));
        let mut names =
            self.name.as_deref().into_iter().chain(mailbox).chain([&*self.subject]).map(plain);
        names.find(|name| !name.trim().is_empty()).unwrap_or_else(|| "user".to_owned())
    }
}

impl Admission {
    pub fn admit(&self, issuer: &str, claims: &Claims) -> Result<Vouched, Failure> {
        let email =
            claims.email.clone().and_then(|(email, is_verified)| is_verified.then_some(email));
        // Anybody can make a private Google account for an address that they once had.
        let domain = match issuer {
            GOOGLE => claims.hosted_domain.as_deref(),
            _ => {
                email.as_deref().and_then(|email| email.rsplit_once('@')).map(|(_, domain)| domain)
            }
        };
        let groups = claims.groups.clone().unwrap_or_default();
        let is_listed =
            |list: &[String], name: &str| list.iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_any_domain = self.domains.is_empty() || is_listed(&self.domains, "*");
        let fault = match domain {
            None if !is_any_domain => "it has no verified email address of the company".to_owned(),
            Some(domain) if !is_any_domain && !is_listed(&self.domains, domain) => {
                format!("its domain, {domain}, is not allowed")
            }
            _ if !self.groups.is_empty()
                && !groups.iter().any(|it| is_listed(&self.groups, it)) =>
            {
                "it is in no group that is allowed".to_owned()
            }
            _ => {
                let link = Link { groups, ..Link::new(issuer, &claims.subject) };
                return Ok(Vouched { link, name: claims.user_name(), email, refresh_token: None });
            }
        };
        let message = format!("this account may not sign in here: {fault}");
        Err(Failure::new(FailureKind::Unauthorized, message)
            .hint("use your work account, or ask your admin"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(claims: Value, groups_claim: &str) -> Claims {
        Claims::read(claims.as_object().unwrap(), groups_claim)
    }

    #[test]
    fn each_list_that_is_set_must_match() {
        let list = |text: &str| text.split_terminator(',').map(str::to_owned).collect();
        for (domains, groups, email, verified, is_let_in) in [
            ("example.com", "", "ann@Example.COM", json!(true), true),
            ("example.com", "", "ann@example.com", json!("true"), true),
            ("example.com", "", "ann@example.com", json!(false), false),
            ("example.com", "", "ann@example.com", json!(null), false),
            ("example.com", "", "ann@sub.example.com", json!(true), false),
            ("example.com", "", "ann@example.com@other.test", json!(true), false),
            ("example.com", "ops", "ann@example.com", json!(true), false),
            ("example.com", "ops,Web", "ann@example.com", json!(true), true),
            ("", "web", "ann@other.test", json!(false), true),
            ("*", "", "ann@other.test", json!(false), true),
        ] {
            let claims =
                json!({"sub": "1", "email": email, "email_verified": verified, "groups": ["web"]});
            let admission = Admission { domains: list(domains), groups: list(groups) };
            let result = admission.admit("https://id.test", &read(claims, "groups"));
            assert_eq!(result.is_ok(), is_let_in, "{domains} {groups} {email} {verified}");
        }
    }

    #[test]
    fn a_private_google_account_is_not_the_companys() {
        let admission = Admission { domains: vec!["example.com".into()], groups: Vec::new() };
        let mut claims = json!({"sub": "1", "email": "ann@example.com", "email_verified": true});
        assert!(admission.admit(GOOGLE, &read(claims.clone(), "groups")).is_err());
        claims["hd"] = "example.com".into();
        assert!(admission.admit(GOOGLE, &read(claims, "groups")).is_ok());
    }

    #[test]
    fn groups_and_names_are_read_as_providers_write_them() {
        let claims = json!({
            "sub": "1", "name": "\u{202e}<Ann>", "role": "one",
            "https://example.com/groups": ["a"], "realm_access": {"roles": ["b", 1]},
        });
        for (claim, group) in
            [("role", "one"), ("https://example.com/groups", "a"), ("realm_access.roles", "b")]
        {
            assert_eq!(read(claims.clone(), claim).groups.unwrap(), [group]);
        }
        assert_eq!(read(claims, "groups").user_name(), "Ann");
    }
}
