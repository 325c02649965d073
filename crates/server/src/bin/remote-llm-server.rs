fn main() -> std::process::ExitCode {
    remote_llm_server::main()
}
