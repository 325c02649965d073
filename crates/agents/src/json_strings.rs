pub use remote_llm_protocol::json_strings::*;
