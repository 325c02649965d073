//! What waits for the user's word.

use remote_llm_client::{Permission, Question};

pub enum Request {
    /// Also a plan.
    Permission(Box<Permission>),
    Question(Box<Question>),
}

impl Request {
    pub fn id(&self) -> &str {
        match self {
            Self::Permission(permission) => &permission.id,
            Self::Question(question) => &question.id,
        }
    }
}
