//! What a company needs: sign-in, groups, budgets in dollars, roles, secrets and records.

pub mod budgets;
mod records;
mod roles;
mod secrets;
pub mod sign_in;

use remote_llm_tests::Server;
use serde_json::Value;

/// A call to the admin API that must work.
pub async fn admin(server: &Server, method: &str, path: &str, body: Value) -> Value {
    let (status, answer) = server.admin_call(method, &format!("/admin/v1/{path}"), body).await;
    assert!(status < 300, "{method} {path}: {status} {answer}");
    answer
}
