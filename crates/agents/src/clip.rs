pub use remote_llm_protocol::clip::*;
