//! What waits for the user's word.

use remote_llm_client::{Permission, Question};

pub enum Request {
    /// Also a plan.
    Permission(Box<Permission>),
    Question(Box<Question>),
    Local(LocalRequest),
}

/// Consent to something on this machine. No key that was typed before it showed may answer it.
pub struct LocalRequest {
    pub id: String,
    /// Styled and safe, as is the question.
    pub text: String,
    pub question: String,
    pub is_server: bool,
}

impl Request {
    pub fn id(&self) -> &str {
        match self {
            Self::Permission(permission) => &permission.id,
            Self::Question(question) => &question.id,
            Self::Local(request) => &request.id,
        }
    }
}
