use std::io::ErrorKind;
use std::path::PathBuf;

use remote_llm_protocol::{Failure, FailureKind, Secret};
use serde::{Deserialize, Serialize};

use crate::state::cannot;
use crate::{GatewayUrl, Login, SignIn, State};

const FORMAT: u32 = 1;

/// The saved logins, one for each gateway. The latest is the default.
pub struct Logins {
    state: State,
    saved: Vec<Saved>,
}

impl Logins {
    pub fn load(state: &State) -> Result<Self, Failure> {
        let mut logins = Self { state: state.clone(), saved: Vec::new() };
        let path = logins.path();
        match std::fs::read_to_string(&path) {
            Ok(text) => {
                logins.saved = parse(&text).map_err(|why| {
                    Failure::other(format!("cannot read {}: {why}", path.display()))
                        .hint("upgrade remote-llm, or delete that file and log in again")
                })?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(cannot("read", &path, &error)),
        }
        Ok(logins)
    }

    /// Completes what the user gave. A saved token goes only to the gateway it was saved for.
    pub fn resolve(
        &self,
        gateway: Option<GatewayUrl>,
        token: Option<Secret>,
        ca_cert: Option<PathBuf>,
    ) -> Result<Login, Failure> {
        let missing =
            |message: String, hint| Failure::new(FailureKind::Unauthorized, message).hint(hint);
        let Some(gateway) = gateway.or_else(|| self.default_gateway().cloned()) else {
            let hint = "run `remote-llm login URL`, or set GATEWAY_URL and GATEWAY_TOKEN";
            return Err(missing("you are not logged in to a gateway".into(), hint.into()));
        };
        let saved = self.saved.iter().find(|saved| saved.gateway == gateway);
        let Some(token) = token.or_else(|| saved.map(|saved| Secret::new(&saved.token))) else {
            let hint = format!("run `remote-llm login {gateway}`, or set GATEWAY_TOKEN");
            return Err(missing(format!("you have no token for {gateway}"), hint));
        };
        Ok(Login { gateway, token, ca_cert: ca_cert.or_else(|| saved?.ca_cert.clone()) })
    }

    /// It trusts the certificates that a login to this gateway would.
    pub fn sign_in(
        &self,
        gateway: GatewayUrl,
        ca_cert: Option<PathBuf>,
    ) -> Result<SignIn, Failure> {
        let saved = self.saved.iter().find(|saved| saved.gateway == gateway);
        SignIn::at(gateway, ca_cert.or_else(|| saved?.ca_cert.clone()))
    }

    pub fn default_gateway(&self) -> Option<&GatewayUrl> {
        self.saved.last().map(|saved| &saved.gateway)
    }

    pub fn save(&mut self, login: Login) -> Result<(), Failure> {
        let Login { gateway, token, ca_cert } = login;
        let absolute =
            |path: PathBuf| dunce::canonicalize(&path).map_err(|e| cannot("find", &path, &e));
        let ca_cert = ca_cert.map(absolute).transpose()?;
        self.saved.retain(|saved| saved.gateway != gateway);
        self.saved.push(Saved { gateway, token: token.expose().to_owned(), ca_cert });
        self.write()
    }

    /// Says whether there was such a login.
    pub fn remove(&mut self, gateway: &GatewayUrl) -> Result<bool, Failure> {
        let before = self.saved.len();
        self.saved.retain(|saved| saved.gateway != *gateway);
        self.write()?;
        Ok(self.saved.len() < before)
    }

    pub fn path(&self) -> PathBuf {
        self.state.directory().join("logins.json")
    }

    fn write(&self) -> Result<(), Failure> {
        let file = LoginsFile { version: FORMAT, logins: &self.saved };
        let text = serde_json::to_vec_pretty(&file)
            .map_err(|error| Failure::because("cannot save the login", &error))?;
        self.state.replace(&self.path(), &text)
    }
}

#[derive(Serialize, Deserialize)]
struct LoginsFile<T> {
    version: u32,
    logins: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    gateway: GatewayUrl,
    token: String,
    ca_cert: Option<PathBuf>,
}

/// The parser's own messages are left out, because they can quote a token.
fn parse(text: &str) -> Result<Vec<Saved>, String> {
    let file: LoginsFile<serde_json::Value> =
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it is damaged at line {}", error.line()))?;
    if file.version > FORMAT {
        return Err(format!("it has format {}, and this client knows {FORMAT}", file.version));
    }
    serde_json::from_value(file.logins).map_err(|_| "a login in it is damaged".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_token_goes_only_to_its_own_gateway() {
        let directory = tempfile::tempdir().unwrap();
        let state = State::at(directory.path().into()).unwrap();
        let gateway: GatewayUrl = "one.example".parse().unwrap();
        let login = Login { gateway: gateway.clone(), token: Secret::new("t1"), ca_cert: None };
        Logins::load(&state).unwrap().save(login).unwrap();

        let logins = Logins::load(&state).unwrap();
        let login = logins.resolve(None, None, None).unwrap();
        assert_eq!((login.gateway, login.token.expose()), (gateway, "t1"));
        for other in ["two.example", "one.example:8443", "one.example/elsewhere"] {
            let failure = logins.resolve(other.parse().ok(), None, None).unwrap_err();
            assert!(failure.message.starts_with("you have no token"), "{other}");
        }
    }

    #[test]
    fn a_newer_format_is_refused_as_such() {
        let why = parse("\u{feff}{\"version\": 2,\r\n\"logins\": {}}").err().unwrap();
        assert_eq!(why, "it has format 2, and this client knows 1");
    }
}
