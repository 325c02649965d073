//! The gateway's JSON routes.

use remote_llm_protocol::http::{ChatInfo, HostAnswer, Me, ModelInfo, SessionInfo, VariableValue};
use remote_llm_protocol::jobs::{Instructions, NewInstructions};
use remote_llm_protocol::sign_in::{BROWSER_LINK_ROUTE, BrowserLink};
use remote_llm_protocol::{Failure, ProjectKey, Secret, SessionId};
use reqwest::Method;

use crate::Http;
use crate::socket::Socket;

impl Http {
    pub async fn me(&self) -> Result<Me, Failure> {
        self.json(self.request(Method::GET, "/v1/me")).await
    }

    /// Finds out whether every proxy on the way lets a WebSocket through. A session is not
    /// stored before its first frame, so this leaves none behind.
    pub async fn check_socket(&self) -> Result<(), Failure> {
        Socket::connect(self, &SessionId::random()).await?.close().await;
        Ok(())
    }

    pub async fn browser_link(&self) -> Result<BrowserLink, Failure> {
        self.json(self.request(Method::POST, BROWSER_LINK_ROUTE)).await
    }

    pub async fn models(&self) -> Result<Vec<ModelInfo>, Failure> {
        self.list("/v1/models").await
    }

    pub async fn sessions(&self) -> Result<Vec<SessionInfo>, Failure> {
        self.list("/v1/sessions").await
    }

    pub async fn delete_session(&self, session: &SessionId) -> Result<(), Failure> {
        self.change(self.request(Method::DELETE, &format!("/v1/sessions/{session}"))).await
    }

    /// Newest first.
    pub async fn chats(&self, project: Option<&ProjectKey>) -> Result<Vec<ChatInfo>, Failure> {
        let query = project.map(|project| format!("?project={project}")).unwrap_or_default();
        self.list(&format!("/v1/chats{query}")).await
    }

    pub async fn instructions(&self) -> Result<Instructions, Failure> {
        self.json(self.request(Method::GET, "/v1/instructions")).await
    }

    /// Newest first.
    pub async fn instructions_history(&self) -> Result<Vec<Instructions>, Failure> {
        self.list("/v1/instructions/history").await
    }

    pub async fn set_instructions(&self, new: &NewInstructions) -> Result<Instructions, Failure> {
        self.json(self.request(Method::PUT, "/v1/instructions").json(new)).await
    }

    /// The names of the variables that the project's commands get.
    pub async fn variables(&self, project: &ProjectKey) -> Result<Vec<String>, Failure> {
        self.list(&format!("/v1/projects/{project}/variables")).await
    }

    /// Without a value, removes the variable. `name` has only letters, digits and `_`.
    pub async fn set_variable(
        &self,
        project: &ProjectKey,
        name: &str,
        value: Option<Secret>,
    ) -> Result<(), Failure> {
        let path = format!("/v1/projects/{project}/variables/{name}");
        self.change(match value {
            Some(value) => self
                .request(Method::PUT, &path)
                .json(&VariableValue { value: value.expose().to_owned() }),
            None => self.request(Method::DELETE, &path),
        })
        .await
    }

    /// The user's remembered answers to whether the project's commands may reach a host.
    pub async fn hosts(&self, project: &ProjectKey) -> Result<Vec<HostAnswer>, Failure> {
        self.list(&format!("/v1/projects/{project}/hosts")).await
    }

    /// The commands that run unasked in the project, in the mode `ask`.
    pub async fn approvals(&self, project: &ProjectKey) -> Result<Vec<String>, Failure> {
        self.list(&format!("/v1/projects/{project}/approvals")).await
    }

    pub async fn forget_approval(
        &self,
        project: &ProjectKey,
        command: &str,
    ) -> Result<(), Failure> {
        let path = format!("/v1/projects/{project}/approvals");
        self.change(self.request(Method::DELETE, &path).json(command)).await
    }

    /// `host` has only what a host's name or address can have.
    pub async fn forget_host(&self, project: &ProjectKey, host: &str) -> Result<(), Failure> {
        let path = format!("/v1/projects/{project}/hosts/{host}");
        self.change(self.request(Method::DELETE, &path)).await
    }
}
